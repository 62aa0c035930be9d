package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"tutti/internal/core"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
)

// attachFlags are the flags of an `up` that stays with its services.
type attachFlags struct {
	logFormat
	abortOnExit, abortOnFailure bool
	exitCodeFrom                string
	only, except                []string
	withDependencies            bool

	// services are the ones that the command stands for, and shown the ones whose logs it prints.
	services, shown []string
}

func (f *attachFlags) register(flags *pflag.FlagSet, g *globals) {
	f.logFormat.register(flags, g, "")
	flags.BoolVar(&f.abortOnExit, "abort-on-container-exit", false, "stop all services when one ends")
	flags.BoolVar(&f.abortOnFailure, "abort-on-container-failure", false, "stop all services when one fails")
	flags.StringVar(&f.exitCodeFrom, "exit-code-from", "", "stop all services when one ends, and exit with this one's code")
	flags.StringArrayVar(&f.only, "attach", nil, "show only this service's logs")
	flags.StringArrayVar(&f.except, "no-attach", nil, "do not show this service's logs")
	flags.BoolVar(&f.withDependencies, "attach-dependencies", false, "show the logs of dependencies too")
}

func (f *attachFlags) aborts() bool { return f.abortOnExit || f.abortOnFailure || f.exitCodeFrom != "" }

func (f *attachFlags) check(detached, json bool) error {
	return cmp.Or(
		conflict("a flag that detaches", detached, "one for staying attached", f.aborts() || len(f.only) > 0 || f.withDependencies),
		conflict("--json", json, "staying attached (add -d)", !detached),
		conflict("--abort-on-container-exit", f.abortOnExit, "--abort-on-container-failure", f.abortOnFailure))
}

func (f *attachFlags) resolve(p *intent.Project, named []string) error {
	for _, name := range slices.Concat(f.only, strings.Fields(f.exitCodeFrom)) {
		if err := p.CheckService(name); err != nil {
			return err
		}
	}
	if f.services = named; len(named) == 0 || f.aborts() {
		f.services = p.Stack.Names()
	}
	for _, name := range p.Stack.Names() {
		attach := p.Stack.Services[name].Compose.Attach
		byDefault := len(f.only) == 0 && (attach == nil || *attach) && (len(named) == 0 || f.withDependencies || slices.Contains(named, name))
		if (byDefault || slices.Contains(f.only, name)) && !slices.Contains(f.except, name) {
			f.shown = append(f.shown, name)
		}
	}
	return nil
}

func (f *attachFlags) filter(lines []stack.LogLine) []stack.LogLine {
	return slices.DeleteFunc(lines, func(line stack.LogLine) bool { return !slices.Contains(f.shown, line.Service) })
}

// attachment is an `up` that stays with its services. It holds no operation of its own, so other commands
// work on the stack meanwhile.
type attachment struct {
	*app
	flags  attachFlags
	wanted *intent.Wanted
	// earlier holds the instances as they were before the `up`, by their ids. Its runs are told from theirs by that,
	// since their times are by the engine's clock.
	earlier map[string]core.InstanceStatus
}

func (t *attachment) noteEarlierRuns(ctx context.Context) {
	t.earlier = map[string]core.InstanceStatus{}
	status, _ := t.status(ctx, t.wanted.Ref) // the `up` meets the same error
	for _, service := range status.Services {
		for _, instance := range service.Instances {
			t.earlier[instance.ID] = instance
		}
	}
}

func start[T any](work func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- work() }()
	return result
}

func (t *attachment) run(parent context.Context, op *pending) error {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	up, stopFollowing := op.followAlongside(ctx)
	defer stopFollowing()
	printer := t.newLogPrinter(t.flags.logFormat)
	printer.expect(t.wanted.Project.Stack, t.flags.shown)
	logs := start(func() error { return t.followLogs(ctx, op, printer) })
	var ended <-chan core.ServiceStatus
	if t.flags.aborts() {
		ended = start(func() core.ServiceStatus { return t.awaitEnd(ctx) })
	}
	// shutDown stops the services, and lets their last lines through.
	shutDown := func(result error) error {
		stopFollowing()
		err := t.stopServices(ctx)
		drainLogs(logs, 2*time.Second)
		return cmp.Or(err, result)
	}

	for up != nil || logs != nil || ended != nil {
		select {
		case end := <-up:
			if up = nil; end.err != nil {
				return end.err
			}
			if failed := end.final.Outcome == stack.OutcomeFailed; failed && t.flags.aborts() {
				return t.abort(ctx, end.final, shutDown)
			} else if failed {
				return t.fail(ctx, end.final, logs)
			}
			if err := t.concludeUp(ctx, op, end.final); err != nil {
				return err
			}
		case err := <-logs:
			if logs = nil; err != nil {
				return err
			}
		case service := <-ended:
			t.console.sayf("%s has ended, so the stack stops.", cmp.Or(service.Name, "A service"))
			if name := t.flags.exitCodeFrom; name != "" && name != service.Name {
				stopErr := shutDown(nil)
				asked, err := t.service(ctx, name)
				return cmp.Or(stopErr, err, t.exitCodeIn(asked))
			}
			// Its restart policy may run it again before the stop, so the code is taken from before that.
			return shutDown(t.exitCodeIn(service))
		case <-t.signals:
			t.console.sayf("\nStopping. Press Ctrl-C again to kill.")
			return shutDown(errInterrupted)
		}
	}
	return t.verdict(ctx)
}

// drainLogs lets the logs end, which they do not while a shown service goes on running.
func drainLogs(logs <-chan error, timeout time.Duration) {
	if logs != nil {
		select {
		case <-logs:
		case <-time.After(timeout):
		}
	}
}

func (t *attachment) followLogs(ctx context.Context, op *pending, printer *logPrinter) error {
	query := core.LogQuery{Operation: op.id, UntilQuiet: true, LogRange: stack.LogRange{Since: op.began, Follow: true}}
	query.Services = slices.Concat(t.flags.services, t.flags.shown)
	if len(t.wanted.Project.Stack.Unselected) == 0 && len(t.flags.services) == len(t.wanted.Project.Stack.Services) {
		query.Services = nil
	}
	defer printer.close()
	return t.client.Logs(ctx, t.wanted.Ref, query, func(lines []stack.LogLine) error {
		return printer.print(t.flags.filter(lines))
	})
}

// fail ends an attached `up` whose operation has failed, and leaves the other services running.
func (t *attachment) fail(ctx context.Context, final stack.Operation, logs <-chan error) error {
	drainLogs(logs, 200*time.Millisecond)
	failure := t.conclude(final, nil)
	if status, err := t.status(ctx, t.wanted.Ref); err == nil && slices.ContainsFunc(status.Services, isLive) {
		t.console.sayf("  Other instances are still running; `tutti down` ends them.")
	}
	return failure
}

// abort is fail for an `up` that stops at a service's end. Only a service that has ended by itself has a code of its
// own to give, so that is read before the stop.
func (t *attachment) abort(ctx context.Context, final stack.Operation, shutDown func(error) error) error {
	causes, asked := stack.Value(final.Diagnosis).Causes, t.flags.exitCodeFrom
	var code error
	if len(causes) > 0 && (asked == "" || asked == causes[0].Service) {
		blamed, err := t.service(ctx, causes[0].Service)
		code = cmp.Or(err, t.exitCodeIn(blamed))
		// The service whose code is asked for may end with 0, even if it has a port or a check.
		if code == nil && asked != "" && len(causes) == 1 && !isLive(blamed) {
			return shutDown(nil)
		}
	}
	return cmp.Or(shutDown(nil), code, t.conclude(final, nil))
}

func isLive(service core.ServiceStatus) bool {
	return slices.ContainsFunc(service.Instances, func(i core.InstanceStatus) bool { return i.Live() })
}

// awaitEnd returns the first service whose end the flags make the end of all. A job that others wait for is
// meant to end, so it counts only if it fails or its code is asked for.
func (t *attachment) awaitEnd(ctx context.Context) (ended core.ServiceStatus) {
	// Whatever ends the watch early also ends the logs, which report it.
	_ = t.client.Watch(ctx, t.wanted.Ref, func(status core.Status) error {
		for _, service := range status.Services {
			if !slices.Contains(t.flags.services, service.Name) || service.State == stack.Waiting {
				continue
			}
			for _, instance := range service.Instances {
				fresh := !instance.StartedAt.Equal(t.earlier[instance.ID].StartedAt) || status.Operation == ""
				clean := instance.ExitCode == 0 || instance.State == stack.Stopped
				expected := t.flags.abortOnFailure || service.Job != "" && service.Name != t.flags.exitCodeFrom
				exited := instance.Phase == stack.PhaseExited || instance.Phase == stack.PhaseRestarting
				if fresh && !instance.Outdated && exited && (!clean || !expected) {
					ended = service
					ended.Instances = []core.InstanceStatus{instance}
					return errEnough
				}
			}
		}
		if status.Operation == "" && !slices.ContainsFunc(status.Services, isLive) {
			return errEnough
		}
		return nil
	})
	return ended
}

// service returns one whose exit code is wanted, and so must have an instance.
func (t *attachment) service(ctx context.Context, name string) (core.ServiceStatus, error) {
	status, err := t.status(ctx, t.wanted.Ref, name)
	if err != nil || len(status.Services) == 0 || len(status.Services[0].Instances) == 0 {
		return core.ServiceStatus{}, cmp.Or(err, errNoExitCode(name))
	}
	return status.Services[0], nil
}

func errNoExitCode(service string) error {
	return errors.New(service + " did not get to run, so it has no exit code")
}

// exitCodeIn never passes off an earlier command's run as this one's, except for a job that need not run again.
func (t *attachment) exitCodeIn(service core.ServiceStatus) error {
	for _, instance := range service.Instances {
		lasts := service.State == stack.Completed && (service.Job == stack.JobOnce || service.Job == stack.JobOnChange)
		if instance.Phase == stack.PhaseCreated || !lasts && instance.FinishedAt.Equal(t.earlier[instance.ID].FinishedAt) && service.Name == t.flags.exitCodeFrom {
			return errNoExitCode(service.Name)
		}
		if instance.ExitCode != 0 {
			return exitCode(instance.ExitCode)
		}
	}
	return nil
}

// stopServices stops them, or kills them at another interrupt.
func (t *attachment) stopServices(ctx context.Context) error {
	if err := t.performUntilInterrupt(ctx, t.wanted.End(core.Stop, t.flags.services)); !errors.Is(err, errInterrupted) {
		return err
	}
	t.console.sayf("Killing.")
	return t.performUntilInterrupt(ctx, t.wanted.End(core.Kill, t.flags.services))
}

// performUntilInterrupt leaves the operation running if it is interrupted.
func (t *attachment) performUntilInterrupt(ctx context.Context, wanted *intent.Wanted) error {
	op, err := t.submit(ctx, wanted)
	if err != nil {
		return err
	}
	ctx, stop := t.interruptible(ctx)
	defer stop()
	final, err := op.follow(ctx)
	if err != nil {
		return interrupted(ctx, err)
	}
	return t.conclude(final, nil)
}

// verdict ends an attached `up` whose services have all ended.
func (t *attachment) verdict(ctx context.Context) error {
	explanation, err := t.client.Why(ctx, t.wanted.Ref, core.Selection{Services: t.wanted.Request.Services})
	if err != nil {
		return err
	}
	explanation.Causes = slices.DeleteFunc(explanation.Causes, func(c stack.Cause) bool { return c.State != stack.Failed })
	if len(explanation.Causes) == 0 {
		return nil
	}
	t.console.say("\n" + describeDiagnosis(t.console.err, explanation.Diagnosis, 0))
	return exitCode(exitFailed)
}
