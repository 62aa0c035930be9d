package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/mattn/go-runewidth"
	"github.com/spf13/cobra"

	"tutti/internal/core/store"
	"tutti/internal/host/home"
	"tutti/internal/source/catalog"
	"tutti/internal/stack"
	"tutti/internal/text"
)

func openLibrary() (*catalog.Library, error) {
	dir, err := home.Open()
	if err == nil {
		err = store.CheckFormat(dir)
	}
	return catalog.Open(dir, os.Environ()), err
}

// withLibrary adapts a handler that works on the user's catalogs.
func (a *app) withLibrary(command *cobra.Command, handle func(context.Context, *catalog.Library, []string) error) *cobra.Command {
	command.RunE = a.run(func(ctx context.Context, args []string) error {
		library, err := openLibrary()
		if err != nil {
			return err
		}
		return handle(ctx, library, args)
	})
	return a.withJSON(command)
}

func (a *app) catalogCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "catalog",
		Short:   "Find apps to install",
		Long:    "A catalog is a folder or a Git repository of Compose files, one app to a file or to a subfolder.\nOne is built in.",
		Example: "  tutti catalog ls\n  tutti catalog add team ./apps\n  tutti catalog show postgres",
		Args:    unknownCommand,
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(a.catalogAddCommand(), a.catalogListCommand(), a.catalogSearchCommand(), a.catalogShowCommand(),
		a.catalogUpdateCommand(), a.catalogRemoveCommand(), readOnly(a.answersCommand())[0])
	return command
}

func (a *app) catalogAddCommand() *cobra.Command {
	var addition catalog.Addition
	command := a.withLibrary(&cobra.Command{
		Use:     "add NAME PATH-OR-URL",
		Short:   "Add a folder or a Git repository",
		Long:    "Add a catalog. A folder is read where it is; a repository is fetched with your own git.",
		Example: "  tutti catalog add team ./apps\n  tutti catalog add shared git@example.com:team/apps.git --ref stable --path compose",
		Args:    cobra.ExactArgs(2),
	}, func(ctx context.Context, library *catalog.Library, args []string) error {
		addition.Name, addition.Source = args[0], args[1]
		if _, err := library.Add(ctx, addition); err != nil {
			return err
		}
		return a.reportCatalogs(ctx, library, "added", args[:1])
	})
	command.Flags().StringVar(&addition.Ref, "ref", "", "branch or tag to follow (default: the repository's own)")
	command.Flags().StringVar(&addition.Path, "path", "", "folder within it that holds the apps")
	return command
}

func (a *app) reportCatalogs(ctx context.Context, library *catalog.Library, state string, names []string) error {
	all := catalog.Listing{Catalogs: []catalog.Catalog{}, Apps: []catalog.Summary{}}
	for _, name := range names {
		listing, err := library.List(ctx, name)
		if err != nil {
			return err
		}
		all.Catalogs, all.Apps = append(all.Catalogs, listing.Catalogs...), append(all.Apps, listing.Apps...)
		sound := 0
		for _, entry := range listing.Apps {
			if entry.Problem == "" {
				sound++
			} else {
				a.console.warn(text.Escape(entry.FullName() + " is broken: " + entry.Problem))
			}
		}
		a.console.sayf("%s %s: %s, with %s", a.console.err.paint(green, "✓"), a.console.err.paint(bold, name), state, text.Count(sound, "app"))
	}
	if a.json {
		return printJSON(all)
	}
	return nil
}

func (a *app) catalogUpdateCommand() *cobra.Command {
	return a.withLibrary(&cobra.Command{
		Use:               "update [NAME...]",
		Short:             "Fetch catalogs again",
		Long:              "Fetch the named catalogs again, or all. What is installed stays as it is until the next install.",
		Example:           "  tutti catalog update",
		ValidArgsFunction: completeCatalogs,
	}, func(ctx context.Context, library *catalog.Library, names []string) error {
		if len(names) == 0 {
			names = catalogNames(library)
		}
		var updated []string
		var failures []error
		for _, name := range names {
			if _, err := library.Update(ctx, name); err != nil {
				failures = append(failures, fmt.Errorf("%s is not updated: %w", text.Escape(name), err))
			} else {
				updated = append(updated, name)
			}
		}
		return errors.Join(append(failures, a.reportCatalogs(ctx, library, "up to date", updated))...)
	})
}

func (a *app) catalogRemoveCommand() *cobra.Command {
	return a.withLibrary(&cobra.Command{
		Use:               "remove NAME",
		Aliases:           []string{"rm"},
		Short:             "Forget a catalog",
		Long:              "Forget a catalog. What was installed from it goes on working, and a folder is left as it is.",
		Example:           "  tutti catalog remove team",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeCatalogs,
	}, func(_ context.Context, library *catalog.Library, args []string) error {
		if err := library.Remove(args[0]); err != nil {
			return err
		}
		if a.json {
			return printJSON(struct {
				Removed string `json:"removed"`
			}{args[0]})
		}
		a.console.sayf("%s %s: removed", a.console.err.paint(green, "✓"), a.console.err.paint(bold, args[0]))
		return nil
	})
}

func (a *app) catalogListCommand() *cobra.Command {
	return a.withLibrary(&cobra.Command{
		Use:               "ls [CATALOG]",
		Aliases:           []string{"list"},
		Short:             "List apps and catalogs",
		Example:           "  tutti catalog ls\n  tutti catalog ls builtin",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeCatalogs,
	}, func(ctx context.Context, library *catalog.Library, args []string) error {
		listing, err := library.List(ctx, strings.Join(args, ""))
		if err != nil {
			return err
		}
		if a.json {
			return printJSON(listing)
		}
		a.printApps(listing.Apps)
		rows := [][]span{cells(dim, "CATALOG", "SOURCE")}
		for _, c := range listing.Catalogs {
			source := strings.Join(strings.Fields(fmt.Sprint(cmp.Or(c.Source, string(c.Kind)), " ", c.Path, " ", c.Ref, " ", stack.ShortID(c.Commit))), " ")
			rows = append(rows, []span{{plain, c.Name}, {plain, text.Escape(source)}, {red, text.Escape(c.Problem)}})
		}
		fmt.Println()
		fmt.Print(a.console.out.table(rows))
		return nil
	})
}

func (a *app) catalogSearchCommand() *cobra.Command {
	return a.withLibrary(&cobra.Command{
		Use:               "search WORD...",
		Short:             "Find apps by name, description or tag",
		Example:           "  tutti catalog search database",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(ctx context.Context, library *catalog.Library, words []string) error {
		found, err := library.Search(ctx, strings.Join(words, " "))
		switch {
		case err != nil:
			return err
		case a.json:
			return printJSON(struct {
				Apps []catalog.Summary `json:"apps"`
			}{found})
		case len(found) == 0:
			a.console.sayf("No app mentions that; `tutti catalog ls` lists them all.")
		default:
			a.printApps(found)
		}
		return nil
	})
}

// printApps cuts descriptions to a terminal's width.
func (a *app) printApps(apps []catalog.Summary) {
	rows := [][]span{cells(dim, "APP", "CATALOG", "DESCRIPTION")}
	for _, entry := range apps {
		about := span{plain, entry.Description}
		if entry.Problem != "" {
			about = span{red, "broken: " + entry.Problem}
		} else if entry.Title != entry.Name {
			about.text = strings.TrimSuffix(entry.Title+": "+entry.Description, ": ")
		}
		about.text = text.OneLine(about.text)
		rows = append(rows, []span{{bold, text.Escape(entry.Name)}, {plain, entry.Catalog}, about})
	}
	if columns := windowSize().Columns; columns > 0 {
		for column := range 2 {
			widest := slices.MaxFunc(rows, func(a, b []span) int { return len(a[column].text) - len(b[column].text) })
			columns -= len(widest[column].text) + 3
		}
		for _, row := range rows {
			row[2].text = runewidth.Truncate(row[2].text, max(20, columns-1), "…")
		}
	}
	fmt.Print(a.console.out.table(rows))
}

func catalogNames(library *catalog.Library) (names []string) {
	catalogs, _ := library.Catalogs() // each is there with its problem
	for _, c := range catalogs {
		names = append(names, c.Name)
	}
	return names
}

func completeCatalogs(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	library, err := openLibrary()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return catalogNames(library), cobra.ShellCompDirectiveNoFileComp
}

func completeApps(_ *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if library, err := openLibrary(); err == nil && len(args) == 0 {
		listing, _ := library.List(context.Background(), "") // what can be read will do
		for _, entry := range listing.Apps {
			names = append(names, text.Escape(entry.Name))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
