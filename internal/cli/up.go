package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tutti/internal/core"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// wantFlags are the flags that shape what `up` wants, which `plan` shares.
type wantFlags struct {
	intent.UpOptions
	scale []string
}

func (f *wantFlags) register(flags *pflag.FlagSet) {
	r := &f.Request
	flags.BoolVar(&r.Build, "build", false, "build images first")
	flags.BoolVar(&r.NoBuild, "no-build", false, "do not build an image, even if it is missing")
	flags.StringVar(&r.Pull, "pull", "", "when to pull images: always, missing or never (default: each service's pull_policy)")
	flags.BoolVar(&f.NoDeps, "no-deps", false, "leave out the services that the named ones depend on")
	flags.BoolVar(&f.Recreate, "force-recreate", false, "replace instances even if nothing changed")
	flags.BoolVar(&f.RecreateDeps, "always-recreate-deps", false, "replace the dependencies of the named services too")
	flags.BoolVar(&r.Plan.NoRecreate, "no-recreate", false, "keep existing instances even if their service changed")
	flags.BoolVar(&r.Plan.NoStart, "no-start", false, "create instances without starting them")
	flags.BoolVarP(&r.Plan.RenewVolumes, "renew-anon-volumes", "V", false, "give new containers new anonymous volumes")
	flags.BoolVar(&r.Plan.RemoveOrphans, "remove-orphans", false, "remove services that are no longer in the file")
	flags.StringArrayVar(&f.scale, "scale", nil, "run SERVICE=N replicas, until the next up")
	flags.BoolVar(&r.AutoPorts, "auto-ports", false, "move a port that is taken to a free one")
	flags.BoolVarP(&r.Yes, "yes", "y", false, "take over a stack that another folder owns, agree to what a needed app asks, and give up the data in any pod or machine that goes")
}

// want loads the file and makes the request.
func (a *app) want(ctx context.Context, f *wantFlags, services []string) (wanted *intent.Wanted, at *place, err error) {
	options := f.UpOptions
	options.Services = services
	if options.Scale, err = parseReplicas(f.scale); err != nil {
		return nil, nil, err
	}
	caller, err := a.caller()
	if err != nil {
		return nil, nil, err
	}
	if wanted, err = caller.Up(ctx, a.fileOptions(), options); err != nil {
		return nil, nil, err
	}
	return wanted, a.placeAt(wanted.Ref, wanted.Project), nil
}

func parseReplicas(entries []string) (map[string]int, error) {
	replicas := map[string]int{}
	for _, entry := range entries {
		name, count, _ := strings.Cut(entry, "=")
		n, err := strconv.Atoi(count)
		if err != nil || n < 0 || name == "" {
			return nil, stack.Invalidf("%q is not SERVICE=N with a number from 0 up, such as web=3", entry)
		}
		replicas[name] = n
	}
	return replicas, nil
}

// seconds is a flag that takes a number of seconds, as Compose's do, or a duration such as 2m.
type seconds struct{ value **time.Duration }

func (s seconds) Type() string { return "seconds" }

func (s seconds) String() string {
	if s.value == nil || *s.value == nil {
		return ""
	}
	return (*s.value).String()
}

func (s seconds) Set(text string) error {
	d, err := time.ParseDuration(text)
	if err != nil {
		d, err = time.ParseDuration(text + "s")
	}
	if err != nil || d < 0 {
		return errors.New("give a number of seconds, or a duration such as 2m")
	}
	*s.value = &d
	return nil
}

func graceFlag(flags *pflag.FlagSet, request *core.Request) {
	flags.VarP(seconds{&request.Grace}, "timeout", "t", "how long an instance may take to stop (default: its stop_grace_period)")
}

// waitFlags say whether, and for how long, a command waits for its services to be ready.
type waitFlags struct {
	wait, noWait bool
	timeout      *time.Duration
}

func (f *waitFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.wait, "wait", false, "return when all is ready, and has stayed so for one interval of its check (5 s at most)")
	flags.BoolVar(&f.noWait, "no-wait", false, "return at once, and leave the work to the daemon")
	flags.Var(seconds{&f.timeout}, "wait-timeout", "how long to wait for readiness (default: 120 s for each service)")
}

func (f *waitFlags) apply(request *core.Request) {
	request.Wait, request.WaitTimeout = f.wait, stack.Value(f.timeout)
}

func (a *app) upCommand() *cobra.Command {
	var (
		want                  wantFlags
		wait                  waitFlags
		attach                attachFlags
		detach, watch         bool
		quietPull, quietBuild bool
	)
	command := &cobra.Command{
		Use:   "up [SERVICE...]",
		Short: "Start the stack, changing only what differs",
		Long: `Create, update and start the named services and what they depend on, or all of them.

With -d it returns when every service is ready, or says why one is not. Without, it stays
attached to the logs: Ctrl-C stops the services, and a second Ctrl-C kills them.`,
		Example: `  tutti up                         start everything and follow the logs
  tutti up -d                      return when all is ready
  tutti up -d --build api          rebuild and update one service
  tutti up --watch                 follow the logs, and act on each saved file
  tutti up --exit-code-from tests  stop when tests ends, and exit with its code`,
		Annotations:       map[string]string{annotationDryRun: ""},
		ValidArgsFunction: a.completeServices,
		RunE: a.runHandlingSignals(func(parent context.Context, services []string) error {
			began := time.Now()
			detach = detach || wait.wait || wait.noWait || want.Request.Plan.NoStart
			if err := cmp.Or(conflict("--wait", wait.wait, "--no-wait", wait.noWait), attach.check(detach, a.json && !a.globals.dryRun)); err != nil {
				return err
			}
			if watch && !a.globals.dryRun {
				wait.apply(&want.Request)
				return a.upWatch(parent, watchOptions{wanted: want, services: services, quiet: quietPull || quietBuild, attach: &attach}, detach)
			}
			ctx, stop := a.interruptible(parent)
			defer stop()
			if a.globals.dryRun {
				return interrupted(ctx, a.plan(ctx, &want, services, planFlags{}))
			}
			if client, err := a.daemon(); err == nil {
				go client.Warm(ctx)
			}
			wanted, at, err := a.want(ctx, &want, services)
			if err != nil {
				return interrupted(ctx, err)
			}
			p, request := wanted.Project, wanted.Request
			if err := attach.resolve(p, services); err != nil {
				return err
			}
			wait.apply(&request)
			var earlier earlierRuns
			if attach.aborts() {
				earlier = runsAt(ctx, at)
			}
			op, err := a.submit(ctx, at, request)
			if err != nil {
				return p.Explain(err)
			}
			op.project = p
			if quietPull || quietBuild {
				op.hide = isImageTask
			}
			switch {
			case wait.noWait:
				return a.leave(op)
			case !detach:
				stop()
				return (&attachment{app: a, flags: attach, at: at, project: p, request: request, began: began, earlier: earlier}).run(parent, op)
			}
			final, err := op.wait(ctx)
			if err != nil {
				return err
			}
			return a.concludeUp(ctx, at, final, began, request.Plan.NoStart)
		}),
	}
	flags := command.Flags()
	flags.BoolVarP(&detach, "detach", "d", false, "return when all is ready, instead of following the logs")
	flags.BoolVarP(&watch, "watch", "w", false, "also sync, restart or rebuild services as their files change")
	want.register(flags)
	wait.register(flags)
	attach.register(flags, &a.globals)
	graceFlag(flags, &want.Request)
	flags.BoolVar(&want.Request.RollbackOnFailure, "rollback-on-failure", false, "go back to the last good revision if this one fails")
	flags.BoolVar(&quietPull, "quiet-pull", false, "do not show the progress of images")
	flags.BoolVar(&quietBuild, "quiet-build", false, "the same as --quiet-pull")
	ignored(flags, "menu")
	a.jsonFlag(command)
	return command
}

func isImageTask(task stack.Task) bool { return task.Image != "" }

// leave ends a command that does not wait for its operation.
func (a *app) leave(op *pending) error {
	if a.json {
		return printJSON(stack.Operation{ID: op.id, Outcome: stack.OutcomeRunning})
	}
	a.console.sayf("Under way. `tutti ps` shows how far it is.")
	return nil
}

// concludeUp ends an operation that starts services with where to reach them.
func (a *app) concludeUp(ctx context.Context, at *place, final stack.Operation, began time.Time, noStart bool) error {
	if final.Outcome != stack.OutcomeSucceeded && !a.json {
		return a.conclude(final, nil)
	}
	took, ref := time.Since(began), at.ref
	ref.Watched = final.Outcome == stack.OutcomeSucceeded
	status, err := at.Status(ctx, ref, core.Selection{}, false)
	if err != nil || a.json {
		return cmp.Or(interrupted(ctx, err), a.conclude(final, status.Services))
	}
	involved := map[string]bool{}
	for _, task := range final.Tasks {
		involved[task.Service] = true
	}
	var names []string
	var rows [][]span
	running := false
	for _, service := range status.Services {
		if !involved[service.Name] {
			continue
		}
		names, running = append(names, service.Name), running || service.State != stack.Completed
		for _, address := range service.Reachable(status.Engine) {
			rows = append(rows, []span{{plain, "  " + service.Name}, {cyan, address}})
		}
	}
	subject, state := status.Stack, "up"
	if len(names) > 0 && len(names) < len(status.Services) {
		subject = text.List(names)
	}
	switch {
	case noStart:
		state, rows = "created, not started", nil
	case !running:
		state = "completed"
	}
	if optional := stack.Value(final.Diagnosis); len(optional.Causes) > 0 {
		var failed []string
		for _, cause := range optional.Causes {
			failed = append(failed, cause.Service)
		}
		a.console.sayf("%s", strings.TrimSuffix(describeDiagnosis(a.console.err, optional, 0), "\n"))
		state += " without " + text.List(failed) + ", which no service requires"
	}
	if !a.terse() {
		a.console.sayf("%s %s: %s %s", a.console.err.paint(green, "✓"), a.console.err.paint(bold, subject), state,
			a.console.err.paint(dim, fmt.Sprintf("(revision %d, %s)", status.Revision, text.Duration(took))))
	}
	var table strings.Builder
	printTable(&table, a.console.out, rows)
	return a.console.write(os.Stdout, []byte(table.String()))
}
