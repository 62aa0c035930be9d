package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/spf13/cobra"

	"tutti/internal/core"
	"tutti/internal/source/composefile"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
)

// installation is one run of `install`.
type installation struct {
	*app
	intent.InstallOptions
	set, valuesFiles   []string
	noWait, showValues bool
}

func (a *app) installCommand() *cobra.Command {
	in := &installation{app: a}
	command := &cobra.Command{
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
		RunE:              a.runConnected(in.run),
	}
	flags := command.Flags()
	flags.StringVar(&in.Name, "name", "", "name of the instance (default: the app's)")
	flags.StringArrayVar(&in.set, "set", nil, "answer an input, as KEY=VALUE")
	flags.StringArrayVar(&in.valuesFiles, "values", nil, "file of answers: YAML, JSON or KEY=VALUE lines; - is standard input")
	flags.BoolVarP(&in.Yes, "yes", "y", false, "agree to all that the app needs consent for")
	flags.BoolVar(&in.showValues, "show-values", false, "show the values of variables, commands and labels in the plan")
	waitFlags(flags, &in.Request, &in.noWait)
	flags.Lookup("wait").Hidden = true
	return a.withJSON(command)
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

func (in *installation) run(ctx context.Context, args []string) (err error) {
	if in.Answers, err = in.given(ctx); err != nil {
		return err
	}
	in.App, in.Name, in.Ask = args[0], cmp.Or(in.Name, in.globals.file.Name), in.askInput
	in.Agree = func(ctx context.Context, consent intent.Consent) error {
		return in.agree(ctx, nil, listConsents(consent), in.Yes)
	}
	var op *pending
	in.Then = func(wanted *intent.Wanted) (err error) {
		op, err = in.begin(ctx, wanted)
		return err
	}
	wanted, err := in.caller.Install(ctx, in.InstallOptions)
	if err != nil || op == nil {
		return err
	}
	if err := op.awaitReady(ctx, in.noWait); err != nil {
		return err
	}
	if installed := wanted.Request.Stack.App; len(installed.Secrets) > 0 && installed.Basis == "" && !in.json && !in.noWait {
		in.noteOnce(fmt.Sprintf("`tutti catalog answers %s --show-values` shows its passwords", wanted.Ref.Name))
	}
	return nil
}

// begin submits the install. It returns no operation after a dry run.
func (in *installation) begin(ctx context.Context, wanted *intent.Wanted) (*pending, error) {
	var err error
	if in.globals.dryRun || wanted.Reinstall && !in.json {
		err = in.showPlan(ctx, wanted, planFlags{showValues: in.showValues})
	} else if wanted.Reinstall { // standard output is for the JSON that follows
		var shown intent.ShownPlan
		if shown, err = wanted.Plan(ctx, in.showValues); err == nil && !in.terse() {
			in.console.say(describePlan(in.console.err, wanted, shown))
		}
	}
	if err != nil {
		return nil, err
	}
	if in.globals.dryRun {
		in.console.say(listConsents(wanted.Unapproved()...))
		return nil, nil
	}
	if err := in.consent(ctx, wanted, in.Yes); err != nil {
		return nil, err
	}
	return in.submit(ctx, wanted)
}

func (a *app) uninstallCommand() *cobra.Command {
	request := core.Request{Kind: core.Down}
	command := &cobra.Command{
		Use:               "uninstall NAME",
		Short:             "Remove an instance and keep its data",
		Long:              "Remove an instance of an app. Its data, answers and secrets stay for the next install, unless -v is given.",
		Example:           "  tutti uninstall orders\n  tutti uninstall orders -v   drop the data too",
		Args:              cobra.ExactArgs(1),
		Annotations:       map[string]string{annotationDryRun: ""},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.runConnected(func(ctx context.Context, args []string) error {
			ref, _, err := a.caller.Installed(ctx, args[0])
			if err != nil {
				return err
			}
			return a.change(ctx, intent.Place{Ref: ref}, request, a.uninstall)
		}),
	}
	command.Flags().BoolVarP(&request.Volumes, "volumes", "v", false, "remove its volumes, files, answers and secrets too")
	command.Flags().BoolVarP(&request.Yes, "yes", "y", false, "go ahead even if other stacks use it, a cloud's bucket holds objects, or a pod or machine holds data")
	command.Flags().BoolVar(&request.Plan.RemoveOrphans, "remove-orphans", false, "with -v, remove the data of services that an update of the app has dropped too")
	graceFlag(command.Flags(), &request)
	return a.withJSON(command)
}

func (a *app) uninstall(ctx context.Context, wanted *intent.Wanted) error {
	final, err := a.perform(ctx, wanted)
	if err != nil {
		return err
	}
	if a.tellKept(final, ""); !wanted.Request.Volumes {
		a.noteOnce(fmt.Sprintf("%s keeps its data and answers for the next install; `tutti uninstall -v %[1]s` drops them", wanted.Ref.Name))
	} else if len(final.KeptVolumes)+len(final.KeptResources) > 0 {
		a.noteOnce(fmt.Sprintf("%s keeps its answers for as long as it has data; `tutti uninstall -v --remove-orphans %[1]s` drops that of services that the app no longer has", wanted.Ref.Name))
	}
	return nil
}
