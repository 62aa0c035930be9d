package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"tutti/internal/resource"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
	"tutti/internal/target/kube/manifest"
)

// digestKeyVariable holds the key of the digests that cover secret values.
const digestKeyVariable = "TUTTI_DIGEST_KEY"

func (a *app) renderCommand() *cobra.Command {
	var showValues bool
	command := &cobra.Command{
		Use:   "render [SERVICE...]",
		Short: "Print the stack as Kubernetes objects",
		Long: `Print the Kubernetes objects for some services and what they depend on, or for all. It needs no
cluster and no Docker, and builds and pushes nothing. What a cluster cannot honour is named on
standard error.`,
		Example: `  tutti render                   with the values of variables and secrets left out
  tutti render --target prod --show-values | kubectl apply --server-side -f -`,
		ValidArgsFunction: a.completeServices,
		RunE:              a.run(func(ctx context.Context, services []string) error { return a.render(ctx, services, showValues) }),
	}
	command.Flags().StringVar(&a.globals.target, "target", "", "entry of x-tutti.targets to take the settings from (default: kubernetes)")
	command.Flags().BoolVar(&showValues, "show-values", false, "include the values of variables and secrets")
	return a.withJSON(command)
}

func (a *app) render(ctx context.Context, services []string, showValues bool) error {
	loaded, err := a.caller.Read(ctx, a.fileOptions(), composefile.Selection{Services: services})
	if err != nil {
		return err
	}
	settings, err := loaded.Target(cmp.Or(a.globals.target, string(stack.Kubernetes)))
	if err != nil {
		return err
	}
	if !settings.Type.OnCluster() {
		return stack.Invalidf("the target %s is of type %s, which has no objects; name one of type kubernetes, or use `tutti plan`", settings.Name, settings.Type)
	}
	p, in, err := a.caller.ForCluster(ctx, loaded, settings)
	if err != nil {
		return err
	}
	for _, service := range in.Services {
		resource.PlaceData(service, false, false)
	}
	in.Withhold, in.DigestKey = !showValues, []byte(loaded.Env[digestKeyVariable])
	result := manifest.Translate(in)
	if err := a.caller.Report(p, result.Notices); err != nil {
		return err
	}
	encode := manifest.YAML
	if a.json {
		encode = manifest.JSON
	}
	output, err := encode(result.Objects())
	if err != nil {
		return err
	}
	if _, err := os.Stdout.Write(output); err != nil {
		return err
	}
	a.tellWhatIsLeft(result)
	return nil
}

// tellWhatIsLeft names what the objects need before their pods can start.
func (a *app) tellWhatIsLeft(result *manifest.Manifest) {
	note := func(format string, args ...any) {
		a.console.sayf("%s %s", a.console.err.paint(cyan, "note:"), fmt.Sprintf(format, args...))
	}
	for _, s := range result.Services {
		if s.Image != "" {
			note("%s needs its image built and pushed as %s", s.Name, s.Image)
		}
		switch stack.Value(s.Provider).Kind {
		case stack.Declared:
			note("%s is left out: `tutti up` runs its provider as a Job", s.Name)
		case stack.Cloud:
			note("%s is left out: `tutti up` makes its bucket with your credentials", s.Name)
		case stack.Chart:
			note("%s is left out: `tutti up` installs its chart with helm", s.Name)
		}
		if s.Outputs != nil && s.Provider == nil {
			note("%s needs the Secret %s, which is left out: `tutti up` fills it with what its providers report", s.Name, s.Outputs.Secret)
		}
		if s.PasswordSecret != "" {
			note("%s needs a password, made once: openssl rand -hex 16 | tr -d '\\n' | kubectl -n %s create secret generic %s --from-file=%s=/dev/stdin",
				s.Name, result.Namespace, s.PasswordSecret, manifest.PasswordKey)
		}
	}
	if result.Withheld {
		note("the values of variables and secrets are left out, and pods cannot start without them; --show-values puts them in")
	}
}
