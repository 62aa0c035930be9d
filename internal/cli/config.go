package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v4"

	"tutti/internal/daemon"
	"tutti/internal/source/composefile"
)

type configFlags struct {
	composefile.ConfigOptions
	lists                                   map[string]*bool
	quiet, pin, variables, environment, own bool
	output, hash                            string
}

func (a *app) configCommand() *cobra.Command {
	f := configFlags{lists: map[string]*bool{}}
	command := &cobra.Command{
		Use:               "config [SERVICE...]",
		Aliases:           []string{"convert"},
		Short:             "Check the file and print it in canonical form",
		Example:           "  tutti config -q          only check\n  tutti config --format json\n  tutti config --services",
		ValidArgsFunction: a.completeServices,
		RunE: a.run(func(ctx context.Context, services []string) error {
			if a.json {
				f.Format = "json"
			}
			collectLate()
			a.useImportedFile(ctx)
			return a.config(ctx, f, composefile.Selection{Services: services})
		}),
	}
	flags := command.Flags()
	flags.Var(choice(&f.Format, "yaml", "json"), "format", "yaml or json")
	flags.StringVarP(&f.output, "output", "o", "", "write to a file")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "only check the file")
	for _, kind := range []string{"services", "volumes", "networks", "models", "profiles", "images"} {
		f.lists[kind] = flags.Bool(kind, false, "print only the names of the "+kind)
	}
	flags.BoolVar(&f.variables, "variables", false, "print the variables that the file uses")
	flags.BoolVar(&f.environment, "environment", false, "print the environment that variables are taken from")
	flags.StringVar(&f.hash, "hash", "", "print Compose's configuration hash of some services, or of *")
	flags.BoolVar(&f.own, "schema", false, "print the JSON Schema of x-tutti")
	flags.BoolVar(&f.pin, "resolve-image-digests", false, "pin each image to its digest")
	flags.BoolVar(&f.NoInterpolate, "no-interpolate", false, "leave variables as they are")
	flags.BoolVar(&f.NoNormalize, "no-normalize", false, "do not add what is implied")
	flags.BoolVar(&f.NoResolvePaths, "no-path-resolution", false, "leave paths relative")
	flags.BoolVar(&f.NoResolveEnv, "no-env-resolution", false, "do not read env_file")
	flags.BoolVar(&f.NoConsistency, "no-consistency", false, "do not check that the parts fit together")
	return a.withJSON(command)
}

// collectLate saves a third of the time on a large file. Nearly all that a load allocates is soon garbage, and the
// command ends before that matters.
func collectLate() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(5000) // the first collection is then at 200 MB
	}
}

func (a *app) config(ctx context.Context, f configFlags, selection composefile.Selection) error {
	if f.NoInterpolate && *f.lists["services"] {
		names, err := composefile.WrittenServices(ctx, a.fileOptions())
		if err != nil {
			return err
		}
		return a.printList(names)
	}
	for kind, wanted := range f.lists {
		if *wanted {
			loaded, err := composefile.Inspect(ctx, a.fileOptions(), selection, f.ConfigOptions)
			if err != nil {
				return err
			}
			return a.printList(loaded.List(kind))
		}
	}
	switch {
	case f.own:
		_, err := os.Stdout.Write(composefile.Schema)
		return err
	case f.variables:
		if len(selection.Services) > 0 {
			a.console.warn("service filtering is not applied when --variables is set, so those of every service are printed")
		}
		return a.printVariables(ctx, f.Format)
	case f.environment:
		identity, err := composefile.Identify(a.fileOptions())
		if err != nil {
			return err
		}
		return a.printList(assignments(identity.Env))
	case f.hash != "":
		return a.printHashes(ctx, f)
	}

	if f.pin {
		engine, err := a.openEngine(ctx, "", false)
		if err != nil {
			return err
		}
		f.ResolveDigest = func(image string) (string, error) { return engine.RemoteDigest(ctx, image, os.Environ()) }
	}
	output, warnings, err := composefile.Config(ctx, a.fileOptions(), selection, f.ConfigOptions)
	for _, warning := range warnings {
		a.console.warn(warning)
	}
	switch {
	case err != nil || f.quiet:
		return err
	case f.output != "":
		return os.WriteFile(f.output, output, 0o600) // it holds the values of variables
	}
	_, err = os.Stdout.Write(output)
	return err
}

func (a *app) printList(lines []string) error {
	if a.json {
		return printJSON(append([]string{}, lines...))
	}
	printLines(lines)
	return nil
}

// assignments lists a map as KEY=VALUE, in the order of its keys.
func assignments(values map[string]string) (list []string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		list = append(list, key+"="+values[key])
	}
	return list
}

func (a *app) printVariables(ctx context.Context, format string) error {
	variables, err := composefile.Variables(ctx, a.fileOptions())
	if err != nil {
		return err
	}
	byName, rows := map[string]composefile.Variable{}, [][]span{cells(dim, "NAME", "REQUIRED", "DEFAULT VALUE", "ALTERNATE VALUE")}
	for _, v := range variables {
		byName[v.Name], rows = v, append(rows, cells(plain, v.Name, strconv.FormatBool(v.Required), v.DefaultValue, v.PresenceValue))
	}
	output := []byte(a.console.out.table(rows))
	switch format { // both indent by four spaces, as Compose does here
	case "json":
		output, err = json.MarshalIndent(byName, "", "    ")
		output = append(output, '\n')
	case "yaml":
		output, err = yaml.Marshal(byName)
	}
	return cmp.Or(err, a.console.print(string(output)))
}

func (a *app) printHashes(ctx context.Context, f configFlags) error {
	selection := composefile.Selection{NoDeps: true}
	if f.hash != "*" {
		selection.Services = strings.Split(f.hash, ",")
	}
	loaded, err := composefile.Inspect(ctx, a.fileOptions(), selection, f.ConfigOptions)
	if err != nil {
		return err
	}
	s, _, err := loaded.Stack()
	if err != nil {
		return err
	}
	var lines []string
	for _, name := range s.Names() {
		lines = append(lines, name+" "+daemon.ComposeHash(s.Services[name]))
	}
	return a.printList(lines)
}
