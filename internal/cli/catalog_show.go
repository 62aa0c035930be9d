package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"tutti/internal/source/catalog"
	"tutti/internal/stack"
	"tutti/internal/text"
)

func (a *app) catalogShowCommand() *cobra.Command {
	return a.withLibrary(&cobra.Command{
		Use:               "show APP",
		Short:             "Show an app's inputs, and what it needs consent for",
		Example:           "  tutti catalog show postgres\n  tutti catalog show builtin/hello --json",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeApps,
	}, func(ctx context.Context, library *catalog.Library, args []string) error {
		entry, err := library.Find(ctx, args[0])
		if err != nil {
			return err
		}
		preview, err := entry.Preview(ctx)
		if err != nil {
			entry.Problem = err.Error()
			a.console.warn("with sample answers it does not load: " + entry.Problem)
		}
		if a.json {
			return printJSON(struct {
				*catalog.App
				catalog.Preview
			}{entry, preview})
		}
		a.printApp(entry, preview)
		return nil
	})
}

func (a *app) printApp(entry *catalog.App, preview catalog.Preview) {
	p := a.console.out
	fmt.Printf("%s %s\n", p.paint(bold, text.OneLine(entry.Title)), p.paint(dim, text.Escape("("+entry.FullName()+")")))
	for _, line := range [][2]string{
		{"", entry.Description}, {"Documentation: ", entry.Documentation}, {"Category: ", entry.Category},
		{"Tags: ", strings.Join(entry.Tags, ", ")}, {"Services: ", strings.Join(preview.Services, ", ")},
	} {
		if line[1] != "" {
			fmt.Println(p.paint(dim, line[0]) + text.OneLine(line[1]))
		}
	}
	rows := [][]span{cells(dim, "INPUT", "TYPE", "DEFAULT", "DESCRIPTION")}
	for _, input := range entry.Inputs {
		kind, value := input.Type, span{plain, text.Printable(stack.Value(input.Default))}
		if input.Choices != nil {
			kind = strings.Join(input.Choices, "|")
		} else if input.Secret {
			kind = "secret"
		}
		if input.Generated {
			value = span{dim, "(generated)"}
		} else if input.Required && value.text == "" {
			value = span{yellow, "(required)"}
		}
		about := strings.Trim(input.Title+". "+input.Description, ". ")
		rows = append(rows, []span{{plain, input.Name}, {plain, text.Printable(kind)}, value, {plain, text.OneLine(about)}})
	}
	if len(entry.Inputs) > 0 {
		fmt.Println()
		fmt.Print(p.table(rows))
	}
	if len(preview.Privileges) > 0 {
		fmt.Printf("\n%s\n%s", p.paint(yellow, "It needs consent:"), listPrivileges(preview.Privileges))
	}
}

func (a *app) answersCommand() *cobra.Command {
	var showValues bool
	command := &cobra.Command{
		Use:               "answers INSTANCE",
		Short:             "Show what an instance was installed with",
		Example:           "  tutti catalog answers postgres --show-values   with its generated password",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.runConnected(func(ctx context.Context, args []string) error {
			_, installed, err := a.caller.Installed(ctx, args[0])
			if err != nil {
				return err
			}
			values := installed.Values()
			for name := range installed.Secrets {
				if !showValues {
					values[name] = stack.Hidden
				}
			}
			if a.json {
				return printJSON(struct {
					Stack   string            `json:"stack"`
					App     string            `json:"app"`
					Catalog string            `json:"catalog"`
					Answers map[string]string `json:"answers"`
				}{args[0], installed.Name, installed.Catalog, values})
			}
			a.console.sayf("%s is an instance of %s.", args[0], text.Escape(installed.FullName()))
			for _, answer := range assignments(values) {
				fmt.Println(text.Escape(answer))
			}
			return nil
		}),
	}
	command.Flags().BoolVar(&showValues, "show-values", false, "show the secrets too")
	return a.withJSON(command)
}
