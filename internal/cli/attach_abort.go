package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"tutti/internal/core"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// This file is the part of an attached `up` that --abort-on-container-exit and its relatives add.

func (t *attachment) noteEarlierRuns(ctx context.Context) {
	t.earlier = map[string]core.InstanceStatus{}
	status, _ := t.status(ctx, t.wanted.Ref) // the `up` meets the same error
	for _, service := range status.Services {
		for _, instance := range service.Instances {
			t.earlier[instance.ID] = instance
		}
	}
}

// toStop lists the services that the command stands for, and after a run to the end the dependencies that it has started
// for them. What ran before runs on.
func (t *attachment) toStop() []string {
	if !t.flags.aborts() {
		return t.flags.services
	}
	ran := map[string]bool{}
	for _, instance := range t.earlier {
		ran[instance.Service] = ran[instance.Service] || instance.Live()
	}
	all := t.wanted.Project.Stack
	var running []string
	for name, live := range ran {
		if live && all.Services[name] != nil && !slices.Contains(t.flags.services, name) {
			running = append(running, name)
		}
	}
	staying := all.Only(running).Services // with what they depend on
	return slices.DeleteFunc(all.Names(), func(name string) bool { return staying[name] != nil && !slices.Contains(t.flags.services, name) })
}

// awaitEnd returns the first service whose end the flags make the end of all, or none once all have ended in other ways.
func (t *attachment) awaitEnd(ctx context.Context) (ended core.ServiceStatus) {
	// Whatever ends the watch early also ends the logs, which report it.
	_ = t.client.Watch(ctx, t.wanted.Ref, func(status core.Status) error {
		goesOn := func(s core.ServiceStatus) bool { return slices.Contains(t.flags.services, s.Name) && isLive(s) }
		if ended = t.firstEnd(status); ended.Name != "" || status.Operation == "" && !slices.ContainsFunc(status.Services, goesOn) {
			return errEnough
		}
		return nil
	})
	return ended
}

// firstEnd returns such a service with only the instance that has ended.
func (t *attachment) firstEnd(status core.Status) (first core.ServiceStatus) {
	for _, service := range status.Services {
		if !slices.Contains(t.flags.services, service.Name) || service.State == stack.Waiting {
			continue
		}
		for _, instance := range service.Instances {
			fresh := !instance.StartedAt.Equal(t.earlier[instance.ID].StartedAt) || status.Operation == ""
			clean := instance.ExitCode == 0 || instance.State == stack.Stopped
			exited := instance.Phase == stack.PhaseExited || instance.Phase == stack.PhaseRestarting
			earliest := first.Name == "" || instance.FinishedAt.Before(first.Instances[0].FinishedAt)
			if fresh && !instance.Outdated && exited && earliest && (!clean || !t.flags.letsComplete(service)) {
				first = service
				first.Instances = []core.InstanceStatus{instance}
			}
		}
	}
	return first
}

// letsComplete reports whether the others go on when a service ends with 0. Compose's --abort-on-container-exit makes no
// exception for a job, but a service whose code is asked for has to get its turn.
func (f *attachFlags) letsComplete(service core.ServiceStatus) bool {
	if f.exitCodeFrom == "" {
		return f.abortOnFailure || service.Job == stack.JobOnce || service.Job == stack.JobOnChange
	}
	return f.abortOnFailure || service.Job != "" && service.Name != f.exitCodeFrom
}

// endAll stops the services at the end of one, and returns the code that was asked for.
func (t *attachment) endAll(ctx context.Context, ended core.ServiceStatus, shutDown func(error) error) error {
	if ended.Name != "" {
		t.console.sayf("%s has ended, so the services stop.", ended.Name)
	}
	name := t.flags.exitCodeFrom
	if waiting := t.waitingFor(ended); name == "" && len(waiting) > 0 && ended.State == stack.Completed {
		t.console.warn("that cuts short " + text.List(waiting) + ", which waited for it; --exit-code-from SERVICE lets jobs complete")
	}
	if name != "" && name != ended.Name {
		stopErr := shutDown(nil)
		asked, err := t.service(ctx, name)
		return cmp.Or(stopErr, err, t.exitCodeIn(asked))
	}
	// Its restart policy may run it again before the stop, so the code is taken from before that.
	return shutDown(t.exitCodeIn(ended))
}

func (t *attachment) waitingFor(job core.ServiceStatus) []string {
	all := t.wanted.Project.Stack
	return slices.DeleteFunc(all.Names(), func(name string) bool {
		return job.Job == "" || !slices.Contains(all.Services[name].Dependencies(), job.Name)
	})
}

// abort is fail for an `up` that stops at a service's end. Only a service that has ended by itself has a code of its
// own to give, so that is read before the stop.
func (t *attachment) abort(ctx context.Context, final stack.Operation, shutDown func(error) error) error {
	// Another may have ended before the one that has failed.
	if status, err := t.status(ctx, t.wanted.Ref); err == nil && t.flags.exitCodeFrom == "" {
		if first := t.firstEnd(status); first.Name != "" && first.State == stack.Completed {
			return t.endAll(ctx, first, shutDown)
		}
	}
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
