package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"tutti/internal/core"
	"tutti/internal/host/autostart"
	"tutti/internal/host/background"
	"tutti/internal/host/home"
	"tutti/internal/text"
)

func (a *app) daemonStartCommand() *cobra.Command {
	var seconds uint
	command := &cobra.Command{
		Use: "start", Short: "Bring back host processes and endpoints, as after a reboot", Args: cobra.NoArgs,
		Long: `Start the daemon, and return once it watches every stack that is up. After a reboot, that brings back
host processes as their restart policy says, and endpoints. It waits for an engine that is still starting.`,
		Example: "  tutti daemon start",
		RunE: a.runConnected(func(ctx context.Context, _ []string) error {
			woken, err := a.wake(ctx, time.Now().Add(time.Duration(seconds)*time.Second))
			if err != nil {
				return err
			}
			if a.json {
				err = printJSON(struct {
					Stacks []core.Woken `json:"stacks"`
				}{woken})
			}
			if asleep := slices.DeleteFunc(slices.Clone(woken), isAwake); len(asleep) > 0 {
				for _, s := range asleep {
					a.console.errorf("cannot watch %s: %s", s.Name, s.Error)
				}
				return exitCode(exitFailed)
			}
			if !a.json {
				fmt.Printf("The daemon watches %s.\n", text.Count(len(woken), "stack"))
			}
			return err
		}),
	}
	command.Flags().UintVar(&seconds, "wait-timeout", 600, "seconds to wait for an engine")
	return a.withJSON(command)
}

func isAwake(s core.Woken) bool { return s.Error == "" }

// wake asks until every stack is watched, or the deadline has passed. A user's unit cannot be ordered after Docker's.
func (a *app) wake(ctx context.Context, deadline time.Time) ([]core.Woken, error) {
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 3*time.Second) {
		woken, err := a.client.Wake(ctx)
		if err != nil || !time.Now().Before(deadline) || !slices.ContainsFunc(woken, func(s core.Woken) bool { return !isAwake(s) }) {
			return woken, err
		}
		for _, s := range woken {
			if !isAwake(s) {
				a.noteOnce(s.Name + " is waiting: " + s.Error)
			}
		}
		if err := background.Sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}

func (a *app) daemonInstallCommand() *cobra.Command {
	return a.autostartCommand(&cobra.Command{
		Use: "install", Short: "Have host processes and endpoints come back after a reboot", Example: "  tutti daemon install",
		Long: "Write a systemd user unit, or on macOS a launchd agent, that runs `tutti daemon start` for this state folder.\nIt starts and stops nothing now.",
	}, func(ctx context.Context, dir home.Dir, entry autostart.Entry) (string, error) {
		program, err := autostart.Self(os.Environ())
		if err == nil && dir.IsServer() {
			written, caveat := entry.InstallForBoot(ctx, program, os.Environ())
			if caveat != "" {
				return "", errors.New("on this server, " + caveat)
			}
			return "Wrote " + written + ". The stacks come back after a reboot.", nil
		}
		if err == nil {
			err = entry.Install(program)
		}
		if what, hint := entry.Caveat(); err == nil && what != "" {
			a.console.warn(what + "; " + hint)
		}
		return "Wrote " + entry.Path() + ". Services with `restart: always` or `unless-stopped` come back after a reboot.", err
	})
}

func (a *app) daemonUninstallCommand() *cobra.Command {
	return a.autostartCommand(&cobra.Command{
		Use: "uninstall", Short: "Undo `daemon install`, and leave the services running", Example: "  tutti daemon uninstall",
	}, func(ctx context.Context, dir home.Dir, entry autostart.Entry) (string, error) {
		if dir.IsServer() && entry.InCrontab(ctx, os.Environ()) {
			return "Removed tutti's line from the crontab. Services are left as they are.", errors.Join(entry.LeaveCrontab(ctx, os.Environ()), entry.Uninstall())
		}
		if !entry.Installed() {
			return "Nothing is installed for this state folder.", nil
		}
		return "Removed " + entry.Path() + ". Services are left as they are.", entry.Uninstall()
	})
}

func (a *app) autostartCommand(command *cobra.Command, change func(context.Context, home.Dir, autostart.Entry) (report string, _ error)) *cobra.Command {
	command.Args = cobra.NoArgs
	command.RunE = a.run(func(ctx context.Context, _ []string) error {
		dir, err := home.Locate()
		if err != nil {
			return err
		}
		entry, err := autostart.For(dir, os.Environ())
		if err != nil {
			return err
		}
		report, err := change(ctx, dir, entry)
		if err != nil {
			return err
		}
		if a.json {
			return printJSON(struct {
				Path      string `json:"path"`
				Installed bool   `json:"installed"`
			}{entry.Path(), entry.Installed()})
		}
		fmt.Println(report)
		return nil
	})
	return a.withJSON(command)
}
