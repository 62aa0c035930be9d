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
	"tutti/internal/stack"
)

func (a *app) importCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "import PROJECT",
		Short: "Take in a Compose project whose file is not at hand",
		Long: `Work out a project's definition from its containers, and manage it from now on. Nothing is restarted.
With the file at hand there is no need: up adopts whatever matches it.`,
		Example: "  tutti import wiki\n  tutti -p wiki config > compose.yaml",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.run(func(ctx context.Context, args []string) error {
			at, err := a.named(ctx, args[0])
			if err != nil {
				return err
			}
			if _, err := a.perform(ctx, at, core.Request{Kind: core.Import}); err != nil {
				return err
			}
			flags := "-p " + args[0]
			if at.ref.Triton() != nil {
				flags = "--target " + a.globals.target + " " + flags
			}
			a.console.sayf("%s Imported. `tutti %s config` prints a file for it.", a.console.err.paint(green, "✓"), flags)
			return nil
		}),
	}
	a.jsonFlag(command)
	return command
}

// named is the place of a stack that is known by its name alone.
func (a *app) named(ctx context.Context, name string) (*place, error) {
	client, err := a.daemon()
	if err != nil {
		return nil, err
	}
	connection, err := a.targetsEngine(ctx)
	return &place{Client: client, ref: core.Ref{Name: name, Connection: connection}}, err
}

// useImportedFile stands in for the file of an imported stack that the user has named, where there is no other.
func (a *app) useImportedFile(ctx context.Context) {
	if a.globals.file.Name == "" && os.Getenv("COMPOSE_PROJECT_NAME") == "" {
		return
	}
	identity, err := composefile.Identify(a.fileOptions())
	if err != nil || len(identity.Files) > 0 && !isOutput(identity.Files[0]) {
		return
	}
	// Any failure here leaves the command to say that it found no file.
	if at, err := a.named(ctx, identity.Name); err == nil {
		if imported, err := at.Imported(ctx, at.ref); err == nil {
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
