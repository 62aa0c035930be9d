package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"slices"

	"tutti/internal/api"
	"tutti/internal/core/store"
	"tutti/internal/daemon"
	"tutti/internal/host/autostart"
	"tutti/internal/host/background"
	"tutti/internal/host/gateway"
	"tutti/internal/host/home"
	"tutti/internal/host/supervisor"
	"tutti/internal/text"
)

func killHint(dir, name, then string) string {
	return background.Process{Dir: dir, Name: name}.KillHint() + "; " + then
}

func (user Checker) daemonCheck(dir home.Dir) check {
	hint := killHint(string(dir), "daemon", "services go on running")
	return check{State, "daemon", func(ctx context.Context) []verdict {
		switch d, err := api.NewClient(dir, nil).Daemon(ctx); {
		case err != nil:
			return explained(Problem, err, hint)
		case !d.Running:
			return fine("not running; it starts on demand")
		case d.Version != user.Version:
			return []verdict{{Note, fmt.Sprintf("the daemon (pid %d) is version %s, and this is %s", d.PID, d.Version, user.Version),
				"`tutti daemon stop` makes way for this one; services go on running"}}
		default:
			return fine("running, pid %d", d.PID)
		}
	}, verdict{Problem, "the daemon", hint}}
}

func (user Checker) bootCheck(dir home.Dir) check {
	const install = "run `tutti daemon install`"
	return check{State, "reboot", func(ctx context.Context) []verdict {
		entry, err := autostart.For(dir, user.Env)
		if err == nil && dir.IsServer() && entry.InCrontab(ctx, user.Env) {
			return fine("an @reboot line in the crontab brings services back")
		}
		if err != nil || !entry.Installed() {
			return []verdict{{Note, "after a reboot, host processes and endpoints wait for the first tutti command", install}}
		}
		if _, err := user.Env.LookPath(entry.Program(), "/"); err != nil {
			return []verdict{{Problem, entry.Path() + " cannot run: " + err.Error(), install + " again"}}
		}
		if !entry.Enabled() {
			return []verdict{{Warning, entry.Path() + " is disabled", install + " again"}}
		}
		if what, hint := entry.Caveat(); what != "" {
			return []verdict{{Warning, what, hint}}
		}
		return fine("%s brings services back", entry.Path())
	}, verdict{Warning, "the disk of your home folder", "mount it again"}}
}

// stackChecks says nothing of a stack that is healthy.
func stackChecks(dir home.Dir, stacks []store.Stack, notes map[string]map[string]json.RawMessage) (checks []check) {
	for _, s := range stacks {
		own := dir.Stack(s.ID)
		supervisorHint, gatewayHint := killHint(own, "keeper", "the stack's host processes are then replaced"), killHint(dir.Gateway(), "gateway", "the daemon starts another")
		checks = append(checks,
			check{State, s.Name, func(context.Context) []verdict { return examineProject(s) }, verdict{Warning, "the disk of " + s.Dir, "mount it again"}},
			check{State, s.Name, func(ctx context.Context) []verdict { return examineSupervisor(ctx, own, supervisorHint) }, verdict{Problem, "its supervisor", supervisorHint}},
			check{State, s.Name, func(ctx context.Context) []verdict {
				return examineGateway(ctx, dir, s.ID, daemon.NeedsGateway(notes[s.ID]), gatewayHint)
			}, verdict{Problem, "its gateway", gatewayHint}})
	}
	return checks
}

func examineGateway(ctx context.Context, dir home.Dir, stackID string, needed bool, hint string) []verdict {
	client := gateway.NewClient(dir, stackID)
	if _, err := client.Routes(ctx); err != nil {
		return explained(Problem, err, hint)
	}
	if needed && !client.Locked() {
		return []verdict{{Problem, "no gateway serves its endpoints, as after a reboot or a kill", "run `tutti daemon start`"}}
	}
	return nil
}

// orphanCheck finds what runs on although its state has been deleted.
func orphanCheck(dir home.Dir, known []store.Stack) check {
	return check{State, "strays", func(ctx context.Context) (verdicts []verdict) {
		residents, err := background.Residents(string(dir))
		if err != nil {
			return explained(Warning, fmt.Errorf("cannot list this machine's processes: %w", err), "see that `ps` works")
		}
		unrecorded := func(who, id string) {
			if !slices.ContainsFunc(known, func(s store.Stack) bool { return s.ID == id }) {
				verdicts = append(verdicts, verdict{Warning, who + ", but that stack is not on record", "run `tutti up` or `tutti down` in its project"})
			}
		}
		for _, r := range residents {
			who := "the " + r.Name
			id, ofStack := r.Stack()
			if ofStack {
				who += " of " + id
			}
			switch {
			case r.Orphan():
				verdicts = append(verdicts, verdict{Problem, who + " runs, but has lost its folder", "run `tutti daemon stop`, and then `tutti daemon start`"})
			case ofStack:
				unrecorded(who+" runs", id)
			default:
				routes, _ := gateway.NewClient(dir, "").AllRoutes(ctx) // each stack's own check tells of one that does not answer
				for _, id := range slices.Sorted(maps.Keys(routes)) {
					unrecorded(who+" serves "+id, id)
				}
			}
		}
		return verdicts
	}, hungDisk(dir)}
}

func examineProject(s store.Stack) []verdict {
	if _, err := os.Stat(s.Dir); s.Dir == "" || s.Imported || s.Cluster != nil || !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return []verdict{{Warning, "it is up, but its folder " + s.Dir + " is gone", "run `tutti up --yes` where the project is now, or `tutti -p " + s.Name + " down`"}}
}

func examineSupervisor(ctx context.Context, dir, hint string) []verdict {
	client := supervisor.NewClient(dir)
	// Not List, which would start one.
	if err := client.Call(ctx, http.MethodGet, "/v1/instances", nil, nil); err == nil {
		return nil
	} else if !background.Gone(err) {
		return explained(Problem, err, hint)
	}
	if names := client.Unfinished(); len(names) > 0 && !client.Locked() {
		return []verdict{{Problem, "no supervisor looks after " + text.List(names) + ", as after a reboot or a kill", "run `tutti daemon start`"}}
	}
	return nil
}
