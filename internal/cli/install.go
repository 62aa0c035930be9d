package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tutti/internal/core"
	"tutti/internal/source/catalog"
	"tutti/internal/source/composefile"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
)

// installation is one run of `install`.
type installation struct {
	*app

	appName, name    string
	set, valuesFiles []string
	yes, showValues  bool
	wait             waitFlags
}

func (a *app) installCommand() *cobra.Command {
	in := &installation{app: a}
	command := a.withLibrary(&cobra.Command{
		Use:   "install APP",
		Short: "Install an app of a catalog, or update an instance",
		Long: `Install an app, and return with its address when it is ready. On a terminal it asks for what is missing.

With the name of an instance that exists, it shows the plan and updates that: earlier answers and
generated secrets are kept. An instance is an ordinary stack, as in tutti -p NAME logs.`,
		Example: `  tutti install hello
  tutti install postgres --name orders --set DATABASE=orders
  tutti install team/wiki --values wiki.yaml --target kubernetes --yes`,
		Args:              cobra.ExactArgs(1),
		Annotations:       map[string]string{annotationDryRun: ""},
		ValidArgsFunction: completeApps,
	}, func(ctx context.Context, _ *catalog.Library, args []string) error {
		in.appName = args[0]
		in.name = cmp.Or(in.name, a.globals.file.Name, composefile.InstanceName(in.appName))
		return in.run(ctx)
	})
	flags := command.Flags()
	flags.StringVar(&in.name, "name", "", "name of the instance (default: the app's)")
	flags.StringArrayVar(&in.set, "set", nil, "answer an input, as KEY=VALUE")
	flags.StringArrayVar(&in.valuesFiles, "values", nil, "file of answers: YAML, JSON or KEY=VALUE lines; - is standard input")
	flags.BoolVarP(&in.yes, "yes", "y", false, "agree to all that the app needs consent for")
	flags.BoolVar(&in.showValues, "show-values", false, "show the values of variables, commands and labels in the plan")
	in.wait.register(flags)
	flags.Lookup("wait").Hidden = true
	return command
}

// given gathers the answers of the command line. Later ones win, and --set over the files.
func (in *installation) given(ctx context.Context) (map[string]string, error) {
	given := map[string]string{}
	for _, file := range in.valuesFiles {
		values, err := composefile.ReadValues(ctx, file, in.fileOptions().Stdin)
		if err != nil {
			return nil, err
		}
		maps.Copy(given, values)
	}
	for _, entry := range in.set {
		name, value, ok := strings.Cut(entry, "=")
		if !ok || name == "" {
			return nil, stack.Invalidf("--set takes KEY=VALUE, as in --set MESSAGE=hello")
		}
		given[name] = value
	}
	return given, nil
}

func (in *installation) run(ctx context.Context) error {
	given, err := in.given(ctx)
	if err != nil {
		return err
	}
	caller, err := in.caller()
	if err != nil {
		return err
	}
	var op *pending
	wanted, err := caller.Install(ctx, intent.InstallOptions{
		App: in.appName, Name: in.name, Answers: given, Project: new(in.fileOptions()), Ask: in.fix,
		Agree: func(ctx context.Context, consent intent.Consent) error {
			return in.agree(ctx, listConsents(consent), in.yes)
		},
		Then: func(wanted *intent.Wanted) (err error) {
			op, err = in.begin(ctx, wanted)
			return err
		},
	})
	if op == nil {
		return err
	}
	return in.follow(ctx, in.placeAt(wanted.Ref, wanted.Project), op)
}

// begin submits the install. It returns no operation after a dry run.
func (in *installation) begin(ctx context.Context, wanted *intent.Wanted) (*pending, error) {
	at := in.placeAt(wanted.Ref, wanted.Project)
	in.wait.apply(&wanted.Request)
	if in.globals.dryRun || wanted.Reinstall {
		if err := in.plan(ctx, at, wanted.Project, wanted.Request); err != nil {
			return nil, wanted.Explain(err)
		}
	}
	if in.globals.dryRun {
		if list := listConsents(wanted.Unapproved()...); list != "" {
			in.console.sayf("%s", strings.TrimSuffix(list, "\n"))
		}
		return nil, nil
	}
	if err := in.consent(ctx, wanted, in.yes); err != nil {
		return nil, err
	}
	op, err := in.submit(ctx, at, wanted.Request)
	if err != nil {
		return nil, wanted.Explain(err)
	}
	op.project = wanted.Project
	return op, nil
}

// plan is a result, unless JSON is to follow it.
func (in *installation) plan(ctx context.Context, at *place, p *intent.Project, request core.Request) error {
	if in.globals.dryRun || !in.json {
		return in.showPlan(ctx, at, p, request, planFlags{showValues: in.showValues})
	}
	result, err := at.Plan(ctx, at.ref, request, in.showValues)
	if err == nil && !in.terse() {
		in.console.sayf("%s", strings.TrimSuffix(describePlan(in.console.err, p, result), "\n"))
	}
	return err
}

func (in *installation) follow(ctx context.Context, at *place, op *pending) error {
	if in.wait.noWait {
		return in.leave(op)
	}
	began := time.Now()
	final, err := op.wait(ctx)
	if err != nil {
		return err
	}
	advice := strings.NewReplacer("tutti -p ", "tutti -p ", "tutti up --auto-ports", "tutti install", "tutti up", "tutti install", "tutti ", "tutti -p "+in.name+" ")
	for i, cause := range stack.Value(final.Diagnosis).Causes {
		final.Diagnosis.Causes[i].Next = advice.Replace(cause.Next)
	}
	if err := in.concludeUp(ctx, at, final, began, false); err != nil {
		return err
	}
	if installed := op.project.Stack.App; len(installed.Secrets) > 0 && installed.Basis == "" && !in.json {
		in.noteOnce(fmt.Sprintf("`tutti catalog answers %s --show-values` shows its passwords", in.name))
	}
	return nil
}

// findInstalled finds an instance that exists, or has left its data.
func (a *app) findInstalled(ctx context.Context, name string) (*place, *stack.App, error) {
	caller, err := a.caller()
	if err != nil {
		return nil, nil, err
	}
	ref, installed, err := caller.Installed(ctx, name, new(a.fileOptions()))
	return &place{Client: a.client, ref: ref}, installed, err
}

func (a *app) uninstallCommand() *cobra.Command {
	request := core.Request{Kind: core.Down}
	command := a.withLibrary(&cobra.Command{
		Use:               "uninstall NAME",
		Short:             "Remove an instance and keep its data",
		Long:              "Remove an instance of an app. Its data, answers and secrets stay for the next install, unless -v is given.",
		Example:           "  tutti uninstall orders\n  tutti uninstall orders -v   drop the data too",
		Args:              cobra.ExactArgs(1),
		Annotations:       map[string]string{annotationDryRun: ""},
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(ctx context.Context, _ *catalog.Library, args []string) error {
		at, _, err := a.findInstalled(ctx, args[0])
		if err != nil {
			return err
		}
		if a.globals.dryRun {
			return a.showPlan(ctx, at, nil, request, planFlags{})
		}
		final, err := a.perform(ctx, at, request)
		if err != nil {
			return err
		}
		if a.tellKept(final, ""); !request.Volumes {
			a.noteOnce(fmt.Sprintf("%s keeps its data and answers for the next install; `tutti uninstall -v %[1]s` drops them", args[0]))
		} else if len(final.KeptVolumes)+len(final.KeptResources) > 0 {
			a.noteOnce(fmt.Sprintf("%s keeps its answers for as long as it has data; `tutti uninstall -v --remove-orphans %[1]s` drops that of services that the app no longer has", args[0]))
		}
		return nil
	})
	command.Flags().BoolVarP(&request.Volumes, "volumes", "v", false, "remove its volumes, files, answers and secrets too")
	command.Flags().BoolVarP(&request.Yes, "yes", "y", false, "go ahead even if other stacks use it, a cloud's bucket holds objects, or a pod or machine holds data")
	command.Flags().BoolVar(&request.Plan.RemoveOrphans, "remove-orphans", false, "with -v, remove the data of services that an update of the app has dropped too")
	graceFlag(command.Flags(), &request)
	return command
}
