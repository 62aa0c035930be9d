package supervisor

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/host/logfile"
	"tutti/internal/host/proc"
	"tutti/internal/stack"
)

// Restarts back off as Docker's do: the delay doubles, and starts over after a run that lasted.
const (
	firstDelay   = 100 * time.Millisecond
	longestDelay = time.Minute
	lastingRun   = 10 * time.Second
)

type instance struct {
	supervisor *supervisor
	log        *logfile.Writer
	writes     atomic.Uint64
	output     background.Signal

	mu        sync.Mutex
	record    Record
	inherited proc.Env
	// run is nil unless the phase is running; restart is nil unless a restart is due.
	run     *run
	restart *time.Timer
	delay   time.Duration
	// size is the one that its terminal was last given, if any.
	size Size
}

func (i *instance) snapshot() Record {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.record
}

func (i *instance) store() error {
	i.record.Version++
	return background.RetryCrowded(func() error { return writeRecord(i.supervisor.dir, i.record) })
}

// report tells of something that has happened, whether or not it can be stored.
func (i *instance) report() {
	if i.record.Removed {
		return
	}
	if err := i.store(); err != nil {
		slog.Error("cannot store a process's state", "instance", i.record.Name, "error", err)
	}
	i.supervisor.publish(i.record)
	i.output.Fire()
}

func (i *instance) inherit(inheritance Inheritance) {
	if len(inheritance.Env) > 0 && (inheritance.Replace || i.inherited == nil) {
		i.inherited, i.record.Fallback = inheritance.Env, inheritance.Env.Storable()
	}
}

func (i *instance) environment() proc.Env {
	env := i.record.Fallback.With(i.inherited...)
	if i.record.TTY && env.Get("TERM") == "" {
		env = env.With("TERM=xterm") // as in a container
	}
	return env.With("PWD=" + i.record.Dir).With(i.record.Env...).With(i.record.MarkerVariable())
}

func (i *instance) start(ctx context.Context, inheritance Inheritance) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	for i.run != nil {
		if !i.record.Stopped {
			return nil
		}
		// A stop is under way; its asker has given up on it.
		ended := i.run.ended
		i.mu.Unlock()
		err := await(ctx, ended)
		i.mu.Lock()
		if err != nil {
			return err
		}
	}
	i.cancelRestart()
	i.inherit(inheritance)
	if !i.record.Lost {
		i.record.Restarts, i.record.ExitCode, i.record.ExitNote = 0, 0, ""
	}
	i.delay = 0
	if i.record.Removed {
		return nil
	}
	// A next supervisor looks only for the processes of a record that is unfinished, so that is stored first.
	before := i.record
	i.begin()
	if err := i.store(); err != nil {
		i.record = before
		return err
	}
	i.launch()
	return nil
}

func (i *instance) begin() {
	r := &i.record
	r.Phase, r.Process, r.Boot, r.StartedAt = stack.PhaseRunning, proc.Identity{}, i.supervisor.boot, time.Now()
	r.Error, r.Stopped, r.Lost, r.Paused = "", false, false, false
}

// launch has no error: a program that cannot run is a state.
func (i *instance) launch() {
	r := &i.record
	run, err := i.supervisor.budget.admit(r.Spec, i.spawn)
	if err != nil {
		r.Phase, r.FinishedAt, r.ExitCode, r.Error = stack.PhaseExited, time.Now(), 127, err.Error()
	} else {
		i.run, r.Process = run, run.family.leader
		go i.supervise(run)
	}
	i.report()
}

func (i *instance) supervise(run *run) {
	status, err := run.wait()
	i.log.Release()
	i.supervisor.budget.leave(run.spec)
	i.supervisor.finishRun()

	i.mu.Lock()
	defer i.mu.Unlock()
	defer close(run.ended)
	r := &i.record
	i.run, r.Phase, r.FinishedAt, r.ExitCode, r.ExitNote = nil, stack.PhaseExited, time.Now(), proc.ExitCode(status), ""
	if status.Signaled() {
		r.ExitNote = "signal: " + status.Signal().String()
	}
	if err != nil {
		r.Error, r.Stopped = err.Error(), false
	} else if !r.Stopped && r.Restart.Allows(r.ExitCode, r.Restarts) {
		i.scheduleRestart()
	}
	i.report()
}

func (i *instance) scheduleRestart() {
	r := &i.record
	if r.FinishedAt.Sub(r.StartedAt) >= lastingRun {
		i.delay = 0
	}
	i.delay = min(max(2*i.delay, firstDelay), longestDelay)
	r.Phase, r.Restarts = stack.PhaseRestarting, r.Restarts+1
	var timer *time.Timer
	timer = time.AfterFunc(i.delay, func() {
		i.mu.Lock()
		defer i.mu.Unlock()
		if i.restart != timer || r.Removed {
			return
		}
		i.restart = nil
		i.begin() // its stored record is unfinished already, so a full disk need not end the restarts
		i.launch()
	})
	i.restart = timer
}

func (i *instance) cancelRestart() {
	if i.restart != nil {
		i.restart.Stop()
		i.restart = nil
	}
}

// halt makes the present run the last, and returns it if there is one.
func (i *instance) halt() *run {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.cancelRestart()
	if r := &i.record; i.run != nil || r.Phase == stack.PhaseRestarting {
		r.Stopped, r.Lost = true, false
		if i.run == nil {
			r.Phase = stack.PhaseExited
		}
		i.report()
	}
	return i.run
}

func (i *instance) stop(ctx context.Context, grace *time.Duration) error {
	if spec := i.snapshot().Spec; spec.Attached {
		attached := &run{spec: spec, finder: &i.supervisor.finder, family: newFamily(spec, proc.Identity{}, false)}
		attached.family.signal(attached.finder, spec.StopSignal)
		return attached.end(time.Now().Add(*cmp.Or(grace, &spec.StopGrace)))
	}
	run := i.halt()
	if run == nil {
		return nil
	}
	if grace == nil {
		grace = &run.spec.StopGrace
	}
	run.stop(*grace)
	if err := await(ctx, run.ended); err != nil {
		return err
	}
	if message := i.snapshot().Error; message != "" {
		return errors.New(message)
	}
	return nil
}

func (i *instance) signal(ctx context.Context, signal syscall.Signal) error {
	if signal == syscall.SIGKILL {
		return i.stop(ctx, new(time.Duration))
	}
	if signal == i.snapshot().StopSignal {
		i.halt()
	}
	if leader := i.snapshot().Process; leader.PID != 0 && !leader.Ended() {
		_ = syscall.Kill(-leader.PID, signal) // it may have just ended
	}
	return nil
}

func (i *instance) awaitOutput(ctx context.Context, seen uint64) (Output, error) {
	for {
		changed := i.output.Wait()
		output := Output{Running: i.snapshot().Phase == stack.PhaseRunning, Writes: i.writes.Load()}
		if output.Writes != seen || !output.Running {
			return output, nil
		}
		select {
		case <-changed:
		case <-background.Crowded.Wait(): // the follower asks again
			return output, nil
		case <-ctx.Done():
			return output, ctx.Err()
		}
	}
}

// recover settles an instance that an earlier supervisor left. No one can learn the exit of a process that still
// runs, so it is ended, and waits to be started again unless that would repeat a job.
func (i *instance) recover() {
	i.mu.Lock()
	defer i.mu.Unlock()
	r := &i.record
	if r.fromBefore(i.supervisor.boot) {
		*r = r.afterReboot(i.supervisor.boot, time.Now())
		i.report()
		return
	}
	if !r.unfinished() {
		i.supervisor.publish(*r)
		return
	}
	orphans := &run{spec: r.Spec, finder: &i.supervisor.finder, family: newFamily(r.Spec, r.Process, r.Process.Alive())}
	orphans.family.signal(orphans.finder, r.StopSignal)
	err := orphans.end(time.Now().Add(min(r.StopGrace, 5*time.Second)))
	r.Phase, r.FinishedAt, r.Lost = stack.PhaseExited, time.Now(), false
	switch {
	case err != nil:
		r.Error, r.Stopped = err.Error(), false
	case r.Stopped:
	case r.Job:
		r.Error = "its exit was lost with the supervisor that ran it"
	default:
		r.Phase, r.Lost, r.Restarts, r.Error = stack.PhaseRestarting, true, r.Restarts+1, "its supervisor was lost"
	}
	i.report()
}

func await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
