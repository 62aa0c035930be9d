package core

import (
	"slices"
	"time"

	"tutti/internal/plan"
	"tutti/internal/stack"
)

// noteOnceJobs stores the success of a `once` job that ended with no operation watching, before anything can
// remove its instance or change its spec. planner is the operation that is about to plan, if any.
func (c *controller) noteOnceJobs(planner *operation) error {
	// A kill can come between a job's start and the note of it. So only a running operation makes a pending one due.
	due := func(record stack.Record) bool {
		running := c.state().current
		return record.Pending && running != nil && running != planner
	}
	for name, record := range c.state().records {
		if record.Spec.Tutti.Job != stack.JobOnce || record.Completed != "" || record.Digest == "" || due(record) {
			continue
		}
		if !c.hasRunToItsEnd(record) {
			continue
		}
		if err := c.write(func(w *writer) {
			if w.record(name).Digest == record.Digest && !due(w.record(name)) { // no operation has planned another run since
				w.changeRecord(name, finishRun)
			}
		}); err != nil {
			return err
		}
	}
	return nil
}

func finishRun(r *stack.Record) {
	r.Apply()
	r.Complete()
}

// hasRunToItsEnd goes by the instances of a `once` job, since a run counts whichever version of the job it had.
func (c *controller) hasRunToItsEnd(record stack.Record) bool {
	replicas := c.view.Replicas(record.Spec.Name)
	if len(replicas) == 0 {
		return false
	}
	record.Apply()
	record.Recover() // from a missed deadline
	if made := replicas[0].Digest; made != "" && !slices.ContainsFunc(replicas, func(i stack.Instance) bool { return i.Digest != made }) {
		record.Digest = made
	}
	return c.judge(record, replicas, nil, time.Now()).State == stack.Completed
}

// cutsRunShort is true of a step that replaces a `once` job in the middle of its run. That may end before the step's turn.
func (x *executor) cutsRunShort(n *node) bool {
	p, name := x.plan, n.service.Name
	return p.Goal == plan.GoalUp && n.service.Tutti.Job == stack.JobOnce && n.step.Action != plan.Keep && n.step.Action != plan.Remove &&
		!p.Reruns(name) && x.deliveries == nil && slices.ContainsFunc(p.observed.Instances, func(i stack.Instance) bool {
		return i.Service == name && !i.OneOff && i.Live()
	})
}

// keepFinishedRun drops such a step.
func (x *executor) keepFinishedRun(n *node) error {
	n.replan(plan.Step{Service: n.service.Name, Action: plan.Keep})
	n.applied = true
	return x.stack.write(func(w *writer) { w.changeRecord(n.service.Name, finishRun) })
}
