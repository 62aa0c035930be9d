package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"tutti/internal/background"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// rolloutVigil decides, from one observation after another, whether a cluster has rolled a service out. It has no
// clock of its own.
type rolloutVigil struct {
	job bool
	// allowed is the time that each replica has, and fixed the end of --wait-timeout, which nothing puts off.
	allowed time.Duration
	fixed   time.Time

	began, deadline time.Time
	// ready is the most replicas that have been up at once, and crashing when their crashes were first seen.
	ready    int
	crashing time.Time
}

func (v *rolloutVigil) look(w *stack.Workload, now time.Time) finding {
	if w == nil {
		return finding{failure: &stack.Failure{Reason: "something else removed it from the cluster", Next: "tutti up"}}
	}
	if v.began.IsZero() {
		v.began, v.deadline = now, now.Add(v.allowed)
	}
	if progressed := w.Ready > v.ready; progressed || w.Pulling && now.Sub(v.began) < stack.LongDeadline {
		if v.ready, v.deadline = max(v.ready, w.Ready), now.Add(v.allowed); progressed {
			v.crashing = time.Time{}
		}
	}
	if w.Crashes > 0 && v.crashing.IsZero() {
		v.crashing = now
	}
	deadline := v.deadline
	if !v.fixed.IsZero() && v.fixed.Before(deadline) {
		deadline = v.fixed
	}
	cause := stack.Value(w.Cause)
	if cause.Mends = true; cause.Reason == "" {
		cause.Reason = describe(w.Verdict)
	}
	loopsAt := v.crashing.Add(stack.CrashLoopWindow)
	switch {
	case w.State.OK(), w.State == stack.Stopped && w.Replicas == 0:
		return finding{state: w.State}
	case w.Hopeless, w.Crashes >= stack.CrashLoopExits && !now.Before(loopsAt):
		return finding{failure: &cause}
	case !now.Before(deadline):
		verb := map[bool]string{true: "did not complete", false: "was not ready"}[v.job]
		cause.Reason = fmt.Sprintf("it %s in %s: %s", verb, text.Duration(now.Sub(v.began)), cause.Reason)
		return finding{failure: &cause}
	}
	f := finding{detail: strings.TrimPrefix(describe(w.Verdict), "starting: "), again: deadline}
	if w.Cause != nil && !strings.Contains(f.detail, cause.Check) {
		f.detail += ": " + cause.Check
	}
	if w.Pulling {
		loopsAt = now.Add(v.allowed / 2)
	}
	if loopsAt.After(now) && loopsAt.Before(f.again) {
		f.again = loopsAt
	}
	return f
}

func (c *convergence) newRolloutVigil(n *node) *rolloutVigil {
	rollout := n.service.Rollout(false)
	v := &rolloutVigil{job: n.service.IsJob(), allowed: n.service.Deadline(stack.Instance{Checks: n.service.Checks()}), fixed: c.deadline}
	// --wait-timeout takes the place of the default, but not of a shorter limit in the file.
	if !c.deadline.IsZero() && n.service.Tutti.ReadyTimeout == 0 {
		v.allowed = c.request.WaitTimeout
	}
	v.allowed += rollout.Monitor + rollout.Delay
	return v
}

// awaitRollout waits until a service on a cluster is up or has completed, or until enough holds.
func (c *convergence) awaitRollout(n *node, enough func() bool) (stack.State, error) {
	name, shownCrash := n.service.Name, 0
	if record := c.record(name); c.view.Workload(name) == nil && n.service.IsJob() && (record.Completed != "" || n.service.Replicas() == 0) {
		return stack.Completed, nil
	}
	if n.vigil == nil {
		n.vigil = c.newRolloutVigil(n)
	}
	for {
		changed := c.view.ServiceChanged(name)
		workload := c.view.Workload(name)
		f := n.vigil.look(workload, time.Now())
		c.showParts(n, workload, f.state != "" || f.failure != nil)
		if f.failure != nil {
			evidence, _ := c.workloadEvidence(c.ctx, workload, true)
			f.failure.Lines = evidence.Lines
			return "", f.failure
		}
		if f.state != "" || enough() {
			return f.state, nil
		}
		// The last words of a crash are news at once, and not only when it has become a loop.
		if workload.Crashes > shownCrash {
			if evidence, _ := c.workloadEvidence(c.ctx, workload, true); len(evidence.Lines) > 0 {
				shownCrash, n.lastWords = workload.Crashes, evidence.Lines[len(evidence.Lines)-1]
			}
		}
		if workload.Crashes > 0 && n.lastWords != "" {
			f.detail += " | " + n.lastWords
		}
		if len(workload.Parts) > 0 && workload.Cause == nil { // their own tasks say more
			f.detail = "waiting for its workloads"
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

// currentPods lists the instances that are of a workload's present generation, and are staying.
func (r *runner) currentPods(service string) []stack.Instance {
	workload := r.view.Workload(service)
	return slices.DeleteFunc(r.view.Replicas(service), func(i stack.Instance) bool { return workload == nil || i.Digest != workload.Digest || i.Stopping })
}

// awaitStart is what `service_started` means on a cluster: that a container of this generation has run.
func (c *convergence) awaitStart(n *node) error {
	_, err := c.awaitRollout(n, func() bool {
		return slices.ContainsFunc(c.currentPods(n.service.Name), func(i stack.Instance) bool { return i.Phase != stack.PhaseCreated })
	})
	return err
}

func (c *convergence) settleRollout(n *node) error {
	state, err := c.awaitRollout(n, func() bool { return false })
	if err != nil {
		return err
	}
	n.state, n.ids, n.upAt = state, nil, time.Now()
	for _, instance := range c.currentPods(n.service.Name) {
		n.ids = append(n.ids, instance.ID)
	}
	return nil
}

// routingLag is how long kube-proxy, by default, may put off routing a Service to a pod that has become ready. A
// cluster does not tell when that is done.
const routingLag = time.Second

// awaitRouting keeps the first call of a consumer from being refused by a dependency that has only just come up.
func (c *convergence) awaitRouting(n, dependency *node) error {
	if !c.rolls(dependency) || dependency.step.Order.Empty() || !n.step.Starts() || !dependency.state.Up() {
		return nil
	}
	if background.Sleep(c.halted, time.Until(dependency.upAt.Add(routingLag))) != nil {
		return errHalted
	}
	return nil
}

// rolls reports whether a step is a cluster's to carry out.
func (c *convergence) rolls(n *node) bool { return c.onCluster() && !n.service.IsProvided() }

// announce gives a cluster the names of the services that have to wait for their turn. To name an endpoint implies
// no order, and a program such as nginx exits if a name does not resolve when it starts.
func (c *convergence) announce(ctx context.Context, nodes []*node) {
	var calls sync.WaitGroup
	for _, n := range nodes {
		if c.rolls(n) && n.step.Order.Apply && (n.late || len(c.dependenciesOf(n)) > 0) {
			calls.Go(func() { c.orchestrator().Announce(ctx, n.service) })
		}
	}
	calls.Wait()
}

// lapsedRollout reports whether a service that was up is no longer so.
func (c *convergence) lapsedRollout(n *node) bool {
	workload := c.view.Workload(n.service.Name)
	return n.state.Up() && (workload == nil || !workload.State.OK())
}
