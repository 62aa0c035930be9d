package cli

import (
	"bytes"
	"context"
	"maps"
	"os"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/spf13/cobra"

	"tutti/internal/core"
	"tutti/internal/source/composefile"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
)

func (a *app) importCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use:   "import PROJECT",
		Short: "Take in a Compose project whose file is not at hand",
		Long: `Work out a project's definition from its containers, and manage it from now on. Nothing is restarted.
With the file at hand there is no need: up adopts whatever matches it.`,
		Annotations: map[string]string{annotationDryRun: ""},
		Example:     "  tutti import wiki\n  tutti -p wiki config > compose.yaml",
		Args:        cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.runConnected(func(ctx context.Context, args []string) error {
			connection, err := a.caller.Engine(ctx)
			if err != nil {
				return err
			}
			at := intent.Place{Ref: core.Ref{Name: args[0], Connection: connection}}
			return a.change(ctx, at, core.Request{Kind: core.Import}, a.importProject)
		}),
	})
}

func (a *app) importProject(ctx context.Context, wanted *intent.Wanted) error {
	if _, err := a.perform(ctx, wanted); err != nil {
		return err
	}
	flags := "-p " + wanted.Ref.Name
	if wanted.Ref.Location().Triton != nil {
		flags = "--target " + a.globals.target + " " + flags
	}
	a.console.sayf("%s Imported. `tutti %s config` prints a file for it.", a.console.err.paint(green, "✓"), flags)
	return nil
}

// useImportedFile stands in for the file of an imported stack that the user has named, where there is no other.
func (a *app) useImportedFile(ctx context.Context) {
	if a.globals.file.Name == "" && os.Getenv("COMPOSE_PROJECT_NAME") == "" {
		return
	}
	identity, err := composefile.Identify(a.fileOptions())
	if err != nil || len(identity.Files) > 0 && !isOutput(identity.Files[0]) || a.connect(ctx) != nil {
		return
	}
	// Any failure here leaves the command to say that it found no file.
	if connection, err := a.caller.Engine(ctx); err == nil {
		if imported, err := a.client.Imported(ctx, core.Ref{Name: identity.Name, Connection: connection}); err == nil {
			a.globals.file.Files, a.stdin = []string{"-"}, fileFor(imported)
		}
	}
}

// isOutput recognises the empty file that the shell has just made for `config > compose.yaml`.
func isOutput(path string) bool {
	file, fileErr := os.Stat(path)
	output, outputErr := os.Stdout.Stat()
	return fileErr == nil && outputErr == nil && os.SameFile(file, output)
}

func fileFor(imported *stack.Stack) []byte {
	file := types.Project{Name: imported.Name, Services: types.Services{}, Networks: types.Networks{}, Volumes: types.Volumes{}}
	for name, service := range imported.Services {
		file.Services[name] = service.Compose
		maps.Copy(file.Volumes, service.Volumes)
		for key, network := range service.Networks {
			if len(file.Networks[key].Ipam.Config) == 0 {
				file.Networks[key] = network
			}
		}
	}
	data, _ := file.MarshalYAML() // it holds only plain data
	return bytes.ReplaceAll(data, []byte("$"), []byte("$$"))
}
