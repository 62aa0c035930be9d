package engine

import (
	"fmt"
	"strings"
	"time"

	"tutti/internal/stack"
	"tutti/internal/text"
)

// vigil decides, from one observation after another, whether an instance has come up. It has no clock of its own.
type vigil struct {
	job bool
	// stayFor is how long the instance must stay up to count.
	stayFor         time.Duration
	began, deadline time.Time
	// allowed is the time limit as the user gave it.
	allowed time.Duration

	// restarts is the count at the first look; upAt is when the instance was first seen up, in the run upRun.
	restarts    int
	crashed     bool
	upAt, upRun time.Time
}

// finding is a vigil's answer: a state that ends the wait, a failure, or what to show until the next look.
type finding struct {
	state   stack.State
	failure *stack.Failure
	detail  string
	// again is when to look again even if nothing changes.
	again time.Time
}

// quietStart is how long a check may fail before that is news.
const quietStart = time.Second

func (v *vigil) look(instance stack.Instance, now time.Time) finding {
	verdict := instance.Judge(now)
	fail := func(format string, args ...any) finding {
		return finding{failure: &stack.Failure{Reason: fmt.Sprintf(format, args...), Instance: instance.Name, Check: instance.CheckOutput, Mends: true}}
	}
	v.crashed = v.crashed || instance.Phase == stack.PhaseRestarting || instance.Restarts > v.restarts
	exits := fmt.Sprintf("%s, %d times in %s", instance.Exit(), instance.Restarts, text.Duration(now.Sub(v.began)))
	looping := v.crashed && instance.Restarts >= stack.CrashLoopExits

	switch {
	case verdict.State == stack.Completed:
		return finding{state: stack.Completed}
	case verdict.State == stack.Failed && instance.Restarts > 0 && instance.Error == "":
		return fail("%s in %s", verdict.Reason, text.Duration(now.Sub(v.began)))
	case verdict.State == stack.Failed:
		return fail("%s", verdict.Reason)
	case verdict.State == stack.Stopped:
		return fail("something else stopped it")
	case !v.upAt.IsZero() && verdict.State != stack.Unknown && (!verdict.State.Up() || !instance.StartedAt.Equal(v.upRun)):
		return fail("it did not stay up for the %s that update_config.monitor asks: %s", v.stayFor, describe(verdict))
	case verdict.State.Up() && !v.job:
		if v.upAt.IsZero() {
			v.upAt, v.upRun = now, instance.StartedAt
		}
		if end := v.upAt.Add(v.stayFor); now.Before(end) {
			return finding{detail: fmt.Sprintf("%s; watching it for %s", verdict.State, v.stayFor), again: end}
		}
		return finding{state: verdict.State}
	case verdict.State == stack.Restarting && instance.Error == "" && (instance.ExitCode == 126 || instance.ExitCode == 127):
		return fail("%s: its program was not found or cannot be run", instance.Exit())
	case looping && (now.Sub(v.began) >= stack.CrashLoopWindow || !now.Before(v.deadline)):
		return fail("%s", exits)
	case !now.Before(v.deadline) && v.job:
		return fail("it did not complete in %s", text.Duration(v.allowed))
	case !now.Before(v.deadline) && instance.CheckOutput == "":
		return fail("it was not ready in %s: %s", text.Duration(v.allowed), describe(verdict))
	case !now.Before(v.deadline):
		return fail("it was not ready in %s", text.Duration(v.allowed))
	}

	f := finding{detail: describe(verdict), again: v.deadline}
	switch {
	case verdict.State == stack.Restarting:
		f.detail = fmt.Sprintf("%s; restart %d", instance.Exit(), instance.Restarts)
	case v.job && instance.Phase == stack.PhaseRunning:
		f.detail = "running"
	case verdict.State == stack.Starting && now.Sub(instance.UpSince) < quietStart:
		f.detail = "starting"
	}
	for _, moment := range []time.Time{instance.UpSince.Add(stack.SettleTime), instance.UpSince.Add(quietStart), v.began.Add(stack.CrashLoopWindow)} {
		if moment.After(now) && moment.Before(f.again) {
			f.again = moment
		}
	}
	return f
}

func describe(verdict stack.Verdict) string {
	return strings.TrimSuffix(string(verdict.State)+": "+verdict.Reason, ": ")
}

// await waits until an instance is up or has completed, and returns which.
func (c *convergence) await(n *node, id string, stayFor time.Duration) (stack.State, error) {
	first, _ := c.view.Get(id)
	v := vigil{job: n.service.IsJob(), stayFor: stayFor, began: time.Now(), allowed: n.service.Deadline(first), restarts: first.Restarts}
	v.deadline = v.began.Add(v.allowed)
	// --wait-timeout takes the place of the default, but not of a shorter limit in the file.
	if !c.deadline.IsZero() && (n.service.Tutti.ReadyTimeout == 0 || c.deadline.Before(v.deadline)) {
		v.deadline, v.allowed = c.deadline, c.request.WaitTimeout
	}
	for {
		changed := c.view.ServiceChanged(n.service.Name)
		instance, ok := c.view.Get(id)
		if !ok {
			return "", &stack.Failure{Reason: "something else removed its instance", Next: "tutti up"}
		}
		f := v.look(instance, time.Now())
		if f.failure != nil {
			if f.failure.Lines = c.lastLines(c.ctx, instance); len(f.failure.Lines) == 0 && instance.Error != "" {
				f.failure.Next = mendAndRetry // it never ran, so its log has nothing to add
			}
			return "", f.failure
		}
		if f.state != "" {
			return f.state, nil
		}
		if len(n.step.Slots) > 1 {
			f.detail = instance.Name + ": " + f.detail
		}
		n.task.progress(f.detail)
		timer := time.NewTimer(time.Until(f.again))
		select {
		case <-changed:
		case <-timer.C:
		case <-c.halted.Done():
			return "", errHalted
		}
		timer.Stop()
	}
}
