package cli

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tutti/internal/core"
	"tutti/internal/text"
)

func (a *app) envCommand() *cobra.Command {
	var format string
	command := &cobra.Command{
		Use:   "env SERVICE",
		Short: "Print a service's environment as a host process needs it",
		Long: `Print a service's variables with references and other services' names turned into addresses that work
from this machine, or a resource's outputs. It starts nothing, and what it prints still holds after up.`,
		Example: `  tutti env api > .env.local
  eval "$(tutti env api --format shell)"
  tutti env db --json`,
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeFirstService,
		RunE: a.runConnected(func(ctx context.Context, args []string) error {
			if err := conflict("--json", a.json, "--format "+format, format != "" && format != "json"); err != nil {
				return err
			}
			ref, query, err := a.caller.EnvironmentQuery(ctx, args[0])
			if err != nil {
				return err
			}
			environment, err := a.client.Environment(ctx, ref, query)
			if err != nil {
				return err
			}
			return a.printEnvironment(environment, format)
		}),
	}
	command.Flags().Var(choice(&format, "dotenv", "shell", "json"), "format", "dotenv (the default), shell or json")
	return a.withJSON(command)
}

func (a *app) warnOfGaps(environment core.Environment) {
	if len(environment.Unknown) > 0 {
		a.console.warn("left out, since no value is known before what supplies it has started: " + text.List(environment.Unknown))
	}
	if len(environment.Inner) > 0 {
		a.console.warn("left out, since they describe the inside of the container: " + text.List(environment.Inner))
	}
	for _, key := range slices.Sorted(maps.Keys(environment.Transient)) {
		a.console.warn(fmt.Sprintf("%s has the address of %s's container, which holds only until that restarts; publish the port under `ports` for one that lasts",
			key, environment.Transient[key]))
	}
	for _, key := range slices.Sorted(maps.Keys(environment.Unreachable)) {
		a.console.warn(fmt.Sprintf("%s names %s, which this machine cannot reach; publish the port that it calls under that service's `ports`",
			key, environment.Unreachable[key]))
	}
}

func (a *app) printEnvironment(environment core.Environment, format string) error {
	if a.warnOfGaps(environment); a.json || format == "json" {
		return printJSON(environment.Variables)
	}
	var out strings.Builder
	for _, key := range slices.Sorted(maps.Keys(environment.Variables)) {
		switch value := environment.Variables[key]; {
		case format == "shell" && shellName.MatchString(key):
			fmt.Fprintf(&out, "export %s=%s\n", key, shellQuoted(value))
		case format != "shell" && dotenvName.MatchString(key):
			fmt.Fprintf(&out, "%s=%s\n", key, dotenvQuoted(value))
		default:
			a.console.warn(fmt.Sprintf("%q is left out, since it cannot be a name in this format; --json has it", key))
		}
	}
	return a.console.print(out.String())
}

var (
	shellName  = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	dotenvName = regexp.MustCompile(`^[\w.-]+$`)
	plainValue = regexp.MustCompile(`^[\w@%+=:,./-]*$`)
)

func shellQuoted(value string) string { return "'" + strings.ReplaceAll(value, "'", `'\''`) + "'" }

// dotenvQuoted writes a value as Compose reads it, in the form that most other readers agree on.
func dotenvQuoted(value string) string {
	switch {
	case plainValue.MatchString(value):
		return value
	case !strings.ContainsAny(value, "'\\\r\n"):
		return "'" + value + "'"
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "\n", `\n`, "\r", `\r`).Replace(value) + `"`
}
