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

// attachment is an `up` that stays with its services. It holds no operation of its own, so other commands
// work on the stack meanwhile.
type attachment struct {
	*app
	flags   attachFlags
	at      *place
	project *intent.Project
	request core.Request
	began   time.Time
	earlier earlierRuns
}

// earlierRuns holds the instances as they were before an `up`, by their ids. Its runs are told from theirs by that,
// since their times are by the engine's clock.
type earlierRuns map[string]core.InstanceStatus

func runsAt(ctx context.Context, at *place) earlierRuns {
	runs := earlierRuns{}
	status, _ := at.Status(ctx, at.ref, core.Selection{}, false) // the `up` meets the same fault
	for _, service := range status.Services {
		for _, instance := range service.Instances {
			runs[instance.ID] = instance
		}
	}
	return runs
}

type ending struct {
	final stack.Operation
	err   error
}

func start[T any](work func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- work() }()
	return result
}

func (t *attachment) run(parent context.Context, op *pending) error {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	following, stopFollowing := context.WithCancel(ctx)
	defer stopFollowing()
	up := start(func() ending {
		final, err := op.follow(following)
		return ending{final, err}
	})
	printer := t.newLogPrinter(t.flags.logFormat)
	printer.expect(t.project.Stack, t.flags.shown)
	logs := start(func() error { return t.followLogs(ctx, op.id, printer) })
	var ended <-chan core.ServiceStatus
	if t.flags.aborts() {
		ended = start(func() core.ServiceStatus { return t.awaitEnd(ctx) })
	}
	// shutDown stops the services, and lets their last words through.
	shutDown := func(result error) error {
		if stopFollowing(); up != nil {
			<-up
		}
		err := t.stopServices(ctx)
		awaitLastWords(logs, 2*time.Second)
		return cmp.Or(err, result)
	}

	for up != nil || logs != nil || ended != nil {
		select {
		case end := <-up:
			if up = nil; end.err != nil {
				return end.err
			}
			if end.final.Outcome == stack.OutcomeFailed {
				return t.fail(ctx, end.final, logs, shutDown)
			}
			if err := t.concludeUp(ctx, t.at, end.final, t.began, false); err != nil {
				return err
			}
		case err := <-logs:
			if logs = nil; err != nil {
				return err
			}
		case service := <-ended:
			t.console.sayf("%s has ended, so the stack stops.", cmp.Or(service.Name, "A service"))
			if name := t.flags.exitCodeFrom; name != "" && name != service.Name {
				return cmp.Or(shutDown(nil), t.exitCodeOf(ctx, name))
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

// awaitLastWords lets the logs end, which they do not while a shown service goes on running.
func awaitLastWords(logs <-chan error, timeout time.Duration) {
	if logs != nil {
		select {
		case <-logs:
		case <-time.After(timeout):
		}
	}
}

func (t *attachment) followLogs(ctx context.Context, operation string, printer *logPrinter) error {
	query := core.LogQuery{Operation: operation, UntilQuiet: true, LogRange: stack.LogRange{Since: t.began, Follow: true}}
	query.Services = slices.Concat(t.flags.services, t.flags.shown)
	shown := map[string]bool{}
	for _, name := range t.flags.shown {
		shown[name] = true
	}
	if len(t.project.Stack.Unselected) == 0 && len(t.flags.services) == len(t.project.Stack.Services) {
		query.Services = nil
	}
	defer printer.close()
	return t.at.Logs(ctx, t.at.ref, query, func(lines []stack.LogLine) error {
		return printer.print(slices.DeleteFunc(lines, func(line stack.LogLine) bool { return !shown[line.Service] }))
	})
}

// fail ends an attached `up` whose operation failed.
func (t *attachment) fail(ctx context.Context, final stack.Operation, logs <-chan error, shutDown func(error) error) error {
	if t.flags.aborts() {
		quit := t.quitCleanly(ctx, final)
		err := shutDown(nil)
		if quit {
			return cmp.Or(err, t.exitCodeOf(ctx, t.flags.exitCodeFrom))
		}
		failure := t.conclude(final, nil)
		if final.Diagnosis == nil || len(final.Diagnosis.Causes) == 0 {
			return cmp.Or(err, failure)
		}
		// Only a service that ended by itself has a code of its own to give.
		if blamed := final.Diagnosis.Causes[0].Service; t.flags.exitCodeFrom == "" || t.flags.exitCodeFrom == blamed {
			return cmp.Or(err, t.exitCodeOf(ctx, blamed), failure)
		}
		return cmp.Or(err, failure)
	}
	awaitLastWords(logs, 200*time.Millisecond)
	failure := t.conclude(final, nil)
	if status, err := t.at.Status(ctx, t.at.ref, core.Selection{}, false); err == nil && slices.ContainsFunc(status.Services, isLive) {
		t.console.sayf("  Other instances are still running; `tutti down` ends them.")
	}
	return failure
}

// quitCleanly reports whether all that went wrong is that the service whose code is asked for has ended with 0, although
// it has a port or a check.
func (t *attachment) quitCleanly(ctx context.Context, final stack.Operation) bool {
	causes := stack.Value(final.Diagnosis).Causes
	if len(causes) != 1 || causes[0].Service != t.flags.exitCodeFrom {
		return false
	}
	status, _ := t.at.Status(ctx, t.at.ref, core.Selection{}, false) // without one, the failure stands
	instances := status.InstancesOf(t.flags.exitCodeFrom)
	return len(instances) > 0 && !slices.ContainsFunc(instances, func(i stack.Instance) bool { return i.Phase != stack.PhaseExited || i.ExitCode != 0 })
}

func isLive(service core.ServiceStatus) bool {
	return slices.ContainsFunc(service.Instances, func(i core.InstanceStatus) bool { return i.Live() })
}

var errFound = errors.New("found")

// awaitEnd returns the first service whose end the flags make the end of all. A job that others wait for is
// meant to end, so it counts only if it fails or its code is asked for.
func (t *attachment) awaitEnd(ctx context.Context) (ended core.ServiceStatus) {
	// Whatever ends the watch early also ends the logs, which report it.
	_ = t.at.Watch(ctx, t.at.ref, func(status core.Status) error {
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
					return errFound
				}
			}
		}
		if status.Operation == "" && !slices.ContainsFunc(status.Services, isLive) {
			return errFound
		}
		return nil
	})
	return ended
}

func (t *attachment) exitCodeOf(ctx context.Context, service string) error {
	status, err := t.at.Status(ctx, t.at.ref, core.Selection{Services: []string{service}}, false)
	if err != nil {
		return err
	}
	if len(status.Services) == 0 || len(status.Services[0].Instances) == 0 {
		return errNoExitCode(service)
	}
	return t.exitCodeIn(status.Services[0])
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
	// The stack is its own by now. On a cluster, where no folder owns one, a yes would give up the data in pods.
	request := core.Request{Kind: core.Stop, Services: t.flags.services, Grace: t.request.Grace, Yes: t.request.Yes || t.at.ref.Cluster == nil}
	if err := t.performUntilInterrupt(ctx, request); !errors.Is(err, errInterrupted) {
		return err
	}
	t.console.sayf("Killing.")
	request.Kind, request.Signal = core.Kill, "SIGKILL"
	return t.performUntilInterrupt(ctx, request)
}

// performUntilInterrupt leaves the operation running if it is interrupted.
func (t *attachment) performUntilInterrupt(ctx context.Context, request core.Request) error {
	op, err := t.submit(ctx, t.at, request)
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
	explanation, err := t.at.Why(ctx, t.at.ref, core.Selection{Services: t.request.Services})
	if err != nil {
		return err
	}
	explanation.Causes = slices.DeleteFunc(explanation.Causes, func(c stack.Cause) bool { return c.State != stack.Failed })
	if len(explanation.Causes) == 0 {
		return nil
	}
	t.console.sayf("\n%s", strings.TrimSuffix(describeDiagnosis(t.console.err, explanation.Diagnosis, 0), "\n"))
	return exitCode(exitFailed)
}
