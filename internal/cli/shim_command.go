package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	dockerconfig "github.com/docker/cli/cli/config"
	"github.com/spf13/cobra"

	"tutti/internal/cli/shim"
	"tutti/internal/host/autostart"
)

func (a *app) shimCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "shim",
		Short: "Stand in for `docker compose`",
		Long: `Link tutti as Docker's compose plugin, so that scripts and editors that call docker compose run tutti.
With --dir the link goes into a folder of your PATH instead, for those that call docker-compose.`,
		Example: "  tutti shim install\n  tutti shim install --dir ~/.local/bin\n  tutti shim uninstall",
		Args:    unknownCommand,
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(
		a.shimAction("install", "Make the link, and move aside a Compose that is in its place", a.installShim),
		a.shimAction("uninstall", "Remove the link, and put back what was there", a.uninstallShim))
	return command
}

func (a *app) shimAction(name, short string, do func(shim.Shim) error) *cobra.Command {
	var dir string
	command := &cobra.Command{
		Use: name, Short: short, Example: fmt.Sprintf("  tutti shim %s\n  tutti shim %[1]s --dir ~/.local/bin", name), Args: cobra.NoArgs,
		RunE: a.run(func(context.Context, []string) (err error) {
			link := shim.Shim{Dir: pluginDir()}
			if dir != "" {
				link.Dir = dir
			}
			if link.Dir, err = filepath.Abs(link.Dir); err != nil {
				return err
			}
			if link.Program, err = autostart.Self(os.Environ()); err != nil {
				return err
			}
			return do(link)
		}),
	}
	command.Flags().StringVar(&dir, "dir", "", "the link's folder (default: cli-plugins in Docker's configuration)")
	return command
}

func pluginDir() string { return filepath.Join(dockerconfig.Dir(), "cli-plugins") }

func (a *app) installShim(link shim.Shim) error {
	movedAside, err := link.Install()
	if err != nil {
		return err
	}
	if movedAside {
		a.console.sayf("What was there is kept as %s, and `tutti shim uninstall` puts it back.", link.Backup())
	}
	a.console.sayf("%s %s now runs %s", a.console.err.paint(green, "✓"), link.Path(), link.Program)
	if found := firstCompose(link); found == "" {
		a.console.warn(link.Dir + " is not on the PATH, so nothing will find the link by its name")
	} else if occupant, _ := (shim.Shim{Dir: filepath.Dir(found), Program: link.Program}).Occupant(); occupant != shim.Link {
		a.console.warn(found + " is found before it")
	}
	return nil
}

// firstCompose returns what Docker would run, for a link among its plugins, and otherwise what a shell would.
func firstCompose(link shim.Shim) string {
	if filepath.Base(link.Dir) != filepath.Base(pluginDir()) {
		found, _ := exec.LookPath(shim.Name) // "" says enough
		return found
	}
	config, _ := dockerconfig.Load(dockerconfig.Dir()) // as for Docker, one that cannot be read adds no folder
	for _, dir := range slices.Concat(config.CLIPluginsExtraDirs, []string{pluginDir()}) {
		if _, err := os.Stat(filepath.Join(dir, shim.Name)); err == nil {
			return filepath.Join(dir, shim.Name)
		}
	}
	return link.Path()
}

func (a *app) uninstallShim(link shim.Shim) error {
	switch was, restored, err := link.Uninstall(); {
	case err != nil:
		return err
	case restored:
		a.console.sayf("%s %s is again what it was before.", a.console.err.paint(green, "✓"), link.Path())
	case was == shim.Link:
		a.console.sayf("%s %s is removed.", a.console.err.paint(green, "✓"), link.Path())
	case was == shim.Other:
		a.console.sayf("%s is not tutti's link, and is left as it is.", link.Path())
	default:
		a.console.sayf("There is no link at %s.", link.Path())
	}
	return nil
}
