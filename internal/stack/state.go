package stack

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// State is tutti's verdict on an instance or a service.
type State string

// The states.
const (
	Waiting    State = "waiting"
	Starting   State = "starting"
	Running    State = "running"
	IsReady    State = "ready"
	Unhealthy  State = "unhealthy"
	Restarting State = "restarting"
	Completed  State = "completed"
	Failed     State = "failed"
	Stopping   State = "stopping"
	Stopped    State = "stopped"
	Unknown    State = "unknown"
	// Intercepted means that someone else runs it.
	Intercepted State = "intercepted"
)

// States lists every state, worst first. A service is in the worst state of its replicas.
var States = []State{Unknown, Failed, Restarting, Unhealthy, Stopping, Waiting, Starting, Stopped, Intercepted, Running, IsReady, Completed}

// Up reports whether the state is one that serves.
func (s State) Up() bool { return s == Running || s == IsReady }

// OK reports whether nothing is wrong or under way.
func (s State) OK() bool { return s.Up() || s == Completed || s == Intercepted }

// Broken reports whether the state is a fault, and not a stage of starting or stopping.
func (s State) Broken() bool { return s == Unknown || s == Failed || s == Restarting || s == Unhealthy }

// Verdict is a state with its reason.
type Verdict struct {
	State  State  `json:"state"`
	Reason string `json:"reason"`
}

// Judge gives the state of an instance at a moment.
func (i Instance) Judge(now time.Time) Verdict {
	switch {
	case i.Unknown != "":
		return Verdict{Unknown, i.Unknown}
	case i.Stopping && (i.Live() || i.Pending != ""):
		return Verdict{State: Stopping}
	case i.Phase == PhaseRunning:
		return i.judgeRunning(now)
	case i.Phase == PhaseRestarting:
		return Verdict{Restarting, i.Exit()}
	case i.Phase == PhasePaused:
		return Verdict{Stopped, "paused"}
	case i.Stopped:
		return Verdict{State: Stopped}
	case i.Error != "":
		return Verdict{Failed, i.Error}
	case i.Pending != "":
		return Verdict{Starting, i.Pending}
	case i.Phase == PhaseCreated:
		return Verdict{Stopped, "created, not started"}
	case i.ExitCode == 0:
		return Verdict{State: Completed}
	case i.Restarts > 0:
		return Verdict{Failed, fmt.Sprintf("%s, %d times", i.Exit(), i.Restarts+1)}
	}
	return Verdict{Failed, i.Exit()}
}

func (i Instance) judgeRunning(now time.Time) Verdict {
	switch i.Health {
	case HealthPassing:
		return Verdict{State: IsReady}
	case HealthFailing:
		return Verdict{Unhealthy, i.CheckOutput}
	case HealthPending:
		return Verdict{Starting, i.CheckOutput}
	}
	if i.Unconfirmed || now.Sub(i.UpSince) < SettleTime {
		return Verdict{State: Starting}
	}
	return Verdict{State: Running}
}

// Failure is why a service did not come up. It outlasts the operation that met it.
type Failure struct {
	Service  string `json:"service"`
	Reason   string `json:"reason"`
	Instance string `json:"instance,omitempty"`
	// Check is the last output of a failing check, and Lines the last of the log, both made safe to print.
	Check string   `json:"check,omitempty"`
	Lines []string `json:"lines,omitempty"`
	// Next is the step to take, where there is a better one than reading the log.
	Next string `json:"next,omitempty"`
	// Mends is set when the service may yet recover by itself, which then ends the failure.
	Mends bool `json:"mends,omitempty"`
}

func (f *Failure) Error() string { return strings.TrimPrefix(f.Service+": "+f.Reason, ": ") }

// Record is what tutti remembers of a service.
type Record struct {
	Spec   *Service `json:"spec"`
	Digest string   `json:"digest"`
	// Idle is set when the user stopped the service, or never asked for it to start.
	Idle bool `json:"idle,omitempty"`
	// Pending is set from the moment a step is planned until it has been carried out.
	Pending bool `json:"pending,omitempty"`
	// Held is set on a pending step that goes on by itself, with no command, once nothing holds it up.
	Held      bool          `json:"held,omitempty"`
	Intercept *Interception `json:"intercept,omitempty"`
	// Completed is the digest with which an operation saw the service run to a clean end.
	Completed string   `json:"completed,omitempty"`
	Failure   *Failure `json:"failure,omitempty"`
}

// DoneForGood reports whether the service is a `once` job that has had its run.
func (r Record) DoneForGood() bool { return r.Spec.Tutti.Job == JobOnce && r.Completed != "" }

// Judge gives the state of a service from its record and its replicas. blockers names the dependencies that
// are not yet as it needs them.
func (r Record) Judge(replicas []Instance, blockers []string, now time.Time) Verdict {
	if r.Intercept != nil {
		return Verdict{State: Intercepted}
	}
	if r.Spec.Kind() == Resource {
		return r.judgeResource(blockers)
	}
	worst, present, begun := Verdict{State: Completed}, map[int]bool{}, 0
	outdatedRuns := false
	for _, instance := range replicas {
		verdict := instance.Judge(now)
		if verdict.State == Unknown {
			return verdict
		}
		if r.Digest != "" && instance.Digest != r.Digest {
			outdatedRuns = outdatedRuns || instance.Live()
			continue
		}
		present[instance.Index] = true
		if instance.Phase != PhaseCreated || instance.Error != "" {
			begun++
		}
		if slices.Index(States, verdict.State) < slices.Index(States, worst.State) {
			worst = verdict
			if len(replicas) > 1 && !verdict.State.OK() {
				worst.Reason = strings.TrimSuffix(instance.Name+": "+verdict.Reason, ": ")
			}
		}
	}
	wanted := r.Spec.Replicas()
	switch {
	case r.Failure != nil:
		return Verdict{Failed, r.Failure.Reason}
	case r.DoneForGood():
		return Verdict{State: Completed}
	case wanted == 0 && len(present) == 0:
		return Verdict{Stopped, "scaled to 0"}
	case r.Idle && len(present) == 0:
		return Verdict{State: Stopped}
	case r.Idle:
		return worst
	case len(blockers) > 0 && (r.Pending || begun == 0):
		return Verdict{Waiting, "waiting for " + strings.Join(blockers, ", ")}
	case r.Pending && (begun < wanted || worst.State == Stopped):
		return Verdict{Waiting, "waiting for `tutti up` to start it"}
	case outdatedRuns && !r.Pending && (worst.State == Stopped || len(present) < wanted):
		return Verdict{Failed, "its update did not finish; `tutti up` finishes it, and `tutti rollback` undoes it"}
	case len(present) < wanted:
		return Verdict{Failed, fmt.Sprintf("%d of %d instances are gone: something else removed them", wanted-len(present), wanted)}
	}
	return worst
}

func (r Record) judgeResource(blockers []string) Verdict {
	switch {
	case r.Failure != nil:
		return Verdict{Failed, r.Failure.Reason}
	case r.Idle:
		return Verdict{State: Stopped}
	case r.Pending && len(blockers) > 0:
		return Verdict{Waiting, "waiting for " + strings.Join(blockers, ", ")}
	case r.Pending:
		return Verdict{Waiting, "waiting for `tutti up` to provide it"}
	}
	return Verdict{State: IsReady}
}

// Recovered reports whether a failed service has come right by itself. After a crash loop, an instance with no
// check has to outlast the loop's window.
func (r Record) Recovered(replicas []Instance, now time.Time) bool {
	if r.Failure == nil || !r.Failure.Mends {
		return false
	}
	r.Failure = nil
	return r.Judge(replicas, nil, now).State.OK() && !slices.ContainsFunc(replicas, func(i Instance) bool {
		return i.Live() && i.Restarts > 0 && !i.Checks.Any() && now.Sub(i.UpSince) < CrashLoopWindow
	})
}
