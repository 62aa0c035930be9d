// Package readiness decides, from one observation after another, whether a service has come up, will not, or has to be
// looked at again. It judges containers, host processes and pods alike, and has no I/O and no clock.
package readiness

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"tutti/internal/stack"
	"tutti/internal/text"
)

// Rules are what one operation asks of one service.
type Rules struct {
	Service *stack.Service
	Began   time.Time
	// Timeout is --wait-timeout, and End gives the moment at which that runs out.
	Timeout time.Duration
	End     func() time.Time
	// Allowed, if set, takes the place of the service's own time limit.
	Allowed time.Duration
	// Monitor is how long a new instance must stay up. Hold reports whether anyone has asked, with --wait, for its
	// check's interval too.
	Monitor time.Duration
	Hold    func() bool
	// IsNew reports whether the operation has started an instance's present run.
	IsNew func(stack.Instance) bool
}

func (r Rules) end() (end time.Time) {
	if r.Timeout > 0 {
		end = r.End()
	}
	return end
}

// Goal is what ends a wait well.
type Goal struct {
	// Started is met once a pod has run, which is what `service_started` means on a cluster.
	Started bool
	// Stay is how long each instance must have been up. Held asks for all the periods of the rules.
	Stay time.Duration
	Held bool
	// Endpoints stands in for the check that an instance lacks: staying up is not enough to take over traffic.
	Endpoints bool
}

// Finding is the answer to one look: a state that meets the goal, a failure, or what to show meanwhile.
type Finding struct {
	Met     bool
	State   stack.State
	Failure *stack.Failure
	Detail  string
	// Again is when to look again even if nothing changes, or zero.
	Again time.Time
	// Due are the instances to measure before the next look.
	Due []stack.Instance
	// Crashed is an instance whose crash is news. Warning is any other.
	Crashed *stack.Instance
	Warning string
}

// Wait follows some instances of a service. It is for one goroutine.
type Wait struct {
	Rules
	*memory

	// began is zero while all is up. deadline starts again with each further replica that gets ready.
	began, deadline time.Time
	ready           int
	// crashing is when the first of the present crashes was seen.
	crashing time.Time
}

// memory is shared by the waits for one service.
type memory struct {
	mu     sync.Mutex
	tracks map[string]*track
	// told is the way of crashing that has been reported.
	told string
}

// New returns a wait that has seen nothing.
func New(rules Rules) *Wait { return &Wait{Rules: rules, memory: &memory{tracks: map[string]*track{}}} }

// Fork returns a wait with its own deadline, for some of the instances. What it learns of them is shared.
func (w *Wait) Fork() *Wait { return &Wait{Rules: w.Rules, memory: w.memory} }

// Look judges the instances that are awaited, or on a cluster the workload with its pods.
func (w *Wait) Look(seen stack.Observed, goal Goal, now time.Time) Finding {
	w.mu.Lock()
	defer w.mu.Unlock()
	instances := seen.Replicas
	if seen.OnCluster {
		if seen.Workload == nil {
			return Finding{Failure: &stack.Failure{Reason: "something else removed it from the cluster", Next: "tutti up"}}
		}
		instances = seen.Current()
	}
	f := Finding{State: stack.Completed}
	var behind, watched *status
	ready, started := 0, false
	for _, instance := range instances {
		s := w.statusOf(instance, seen.OnCluster, goal, now)
		if s.failure != nil {
			return Finding{Failure: s.failure}
		}
		w.gather(&f, s, now)
		switch started = started || instance.Phase != stack.PhaseCreated; {
		case !s.up:
			if behind == nil || s.crashes > behind.crashes {
				behind = &s
			}
		case s.detail != "":
			ready, watched = ready+1, &s
		default:
			ready++
		}
	}

	named := func(s *status) string {
		if w.Service.Replicas() > 1 {
			return s.Name + ": " + s.detail
		}
		return s.detail
	}
	var lag lag
	switch workload := seen.Workload; {
	case seen.OnCluster && workload.State == stack.Stopped && workload.Replicas == 0:
		return Finding{Met: true, State: stack.Stopped}
	case seen.OnCluster && workload.Hopeless:
		return Finding{Failure: lagOf(workload, behind).failure()}
	case goal.Started && started:
		return Finding{Met: true, Crashed: f.Crashed, Warning: f.Warning}
	case seen.OnCluster && !workload.State.OK():
		lag, ready = lagOf(workload, behind), workload.Ready
	case seen.OnCluster && workload.State == stack.Completed:
		return Finding{Met: true, State: stack.Completed}
	case behind != nil:
		lag = behind.lag(now)
		lag.detail = named(behind)
	default:
		w.began, w.crashing, w.ready = time.Time{}, time.Time{}, 0
		if f.Met = watched == nil; !f.Met {
			f.Detail = named(watched)
		}
		if seen.OnCluster {
			f.State = workload.State
		}
		return f
	}
	if f.Failure = w.giveUp(lag, ready, now); f.Failure == nil {
		f.Detail, f.Again = lag.detail, stack.Soonest(now, f.Again, w.deadline, w.crashing.Add(stack.CrashLoopWindow))
	}
	return f
}

// gather adds one instance's part to a finding.
func (w *Wait) gather(f *Finding, s status, now time.Time) {
	f.Again, f.Warning = stack.Soonest(now, f.Again, s.again, s.NextChange(now)), cmp.Or(f.Warning, s.warning)
	if s.verdict.State.Worse(f.State) {
		f.State = s.verdict.State
	}
	if s.due {
		f.Due = append(f.Due, s.Instance)
	}
	if crashes := s.Runs.Crashes; s.crashes > 0 && f.Crashed == nil && crashes[len(crashes)-1].Reason != w.told {
		f.Crashed, w.told = &s.Instance, crashes[len(crashes)-1].Reason
	}
}

// lag is what keeps a service from being up.
type lag struct {
	// detail is shown meanwhile. cause is what a failure says, and need have no reason.
	detail string
	cause  stack.Failure
	// crashes counts those of the wait. loop words them, and is empty while a run may yet turn out to be the good one.
	crashes int
	loop    string
	// allowed is the time limit that its checks give it. pulling puts that off.
	allowed time.Duration
	pulling bool
}

func (l lag) failure() *stack.Failure {
	l.cause.Transient = true
	return &l.cause
}

// lagOf goes by the cluster's account, which also knows of pods that are not there and containers beside the service's.
func lagOf(w *stack.Workload, behind *status) lag {
	l := lag{cause: stack.Value(w.Cause), crashes: w.Crashes, pulling: w.Pulling, detail: w.Describe()}
	if l.cause.Reason = cmp.Or(l.cause.Reason, l.detail); w.State == stack.Starting {
		l.detail = cmp.Or(w.Reason, l.detail)
	}
	if w.Crashes > 0 {
		l.loop = l.cause.Reason
	} else if behind != nil {
		l.crashes = behind.crashes
	}
	if len(w.Parts) > 0 && w.Cause == nil { // their own tasks say more
		l.detail = "waiting for its workloads"
	}
	return l
}

// giveUp keeps the deadlines, and returns a failure once one has passed.
func (w *Wait) giveUp(l lag, ready int, now time.Time) *stack.Failure {
	allowed := w.allowed(l)
	if w.began.IsZero() {
		w.began, w.deadline = now, now.Add(allowed)
	}
	if progressed := ready > w.ready; progressed || l.pulling && now.Sub(w.began) < stack.LongDeadline {
		if w.ready, w.deadline = max(w.ready, ready), now.Add(allowed); progressed && l.crashes == 0 {
			w.crashing = time.Time{}
		}
	}
	if end := w.end(); !end.IsZero() && (end.Before(w.deadline) || w.Service.Tutti.ReadyTimeout == 0) {
		w.deadline = end
	}
	if l.crashes > 0 && w.crashing.IsZero() {
		w.crashing = now
	}
	late, failure := !now.Before(w.deadline), l.failure()
	waited := now.Sub(w.began)
	switch {
	case w.deadline.Equal(w.end()):
		waited = w.Timeout
	case w.deadline.Equal(w.began.Add(allowed)):
		waited = allowed
	}
	switch {
	case l.loop != "" && l.crashes >= stack.CrashLoopExits && (late || now.Sub(w.crashing) >= stack.CrashLoopWindow):
		failure.Reason = l.loop + " in " + text.Duration(now.Sub(w.began))
	case !late:
		return nil
	case w.Service.IsJob():
		failure.Reason = withCause(fmt.Sprintf("it did not complete in %s", text.Duration(waited)), l.cause.Reason)
	default:
		failure.Reason = withCause(fmt.Sprintf("it was not ready in %s", text.Duration(waited)), l.cause.Reason)
	}
	return failure
}

func withCause(reason, cause string) string {
	if cause == "" {
		return reason
	}
	return reason + ": " + cause
}

// allowed lets --wait-timeout take the place of the default, but not of a shorter limit in the file.
func (w *Wait) allowed(l lag) time.Duration {
	switch {
	case w.Allowed > 0:
		return w.Allowed
	case w.Timeout > 0 && w.Service.Tutti.ReadyTimeout == 0:
		return w.Timeout
	case l.allowed > 0:
		return l.allowed
	}
	// A cluster's own rollout takes the pauses that the file asks for.
	return w.Service.Deadline(stack.Instance{Checks: w.Service.Checks()}) + w.Monitor + w.Service.Rollout(false).Delay
}
