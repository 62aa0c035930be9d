package readiness

import (
	"fmt"
	"regexp"
	"sync"
	"time"

	"tutti/internal/stack"
	"tutti/internal/text"
)

// quietStart is how long a check may fail before that is news.
const quietStart = time.Second

// track is what is remembered of one instance.
type track struct {
	// since is when its crashes began to count for this operation.
	since time.Time
	// restarts is its count then.
	restarts int
	// upAt is when the run upRun was first seen to serve, and period how long it then has to last.
	upAt, upRun time.Time
	period      time.Duration
	// held is how long it has been confirmed to last.
	held time.Duration
	// hold is the period that --wait would ask for, and asker names the setting that asks for the present one.
	hold   time.Duration
	asker  string
	warned bool
	// pod is set where a cluster runs its checks, and replaces it if it ends.
	pod bool
	gauge
}

// status is one instance at one look.
type status struct {
	stack.Instance
	verdict stack.Verdict
	failure *stack.Failure
	// up is set once it counts. detail is then empty unless it is still being watched.
	up      bool
	detail  string
	warning string
	// exits counts those of the operation, clean ones included.
	crashes, exits int
	allowed        time.Duration
	// due asks for a measurement, and again for another look.
	due   bool
	again time.Time
}

func (s status) fail(format string, args ...any) status {
	s.failure = &stack.Failure{Reason: fmt.Sprintf(format, args...), Instance: s.Name, Check: s.CheckOutput, Transient: true}
	return s
}

func (w *Wait) track(i stack.Instance, pod bool, now time.Time) *track {
	t := w.tracks[i.ID]
	if t == nil {
		t = &track{since: now, restarts: i.Restarts, pod: pod}
		if w.IsNew(i) { // it may have crashed before the first look
			t.since, t.restarts = w.Began, 0
		}
		w.tracks[i.ID] = t
	}
	if !t.run.Equal(i.StartedAt) {
		t.gauge = gauge{run: i.StartedAt}
	}
	return t
}

func (w *Wait) statusOf(i stack.Instance, pod bool, goal Goal, now time.Time) status {
	t, job := w.track(i, pod, now), w.Service.IsJob()
	s := status{Instance: i, verdict: i.Judge(now), allowed: w.Service.Deadline(i)}
	if pod {
		s.allowed = 0
	}
	_, s.crashes = i.Runs.Since(t.since)
	s.exits = max(s.crashes, i.Restarts-t.restarts)
	if lapse := t.lapse(s); lapse != "" {
		return s.fail("%s", lapse)
	}
	switch state := s.verdict.State; {
	case state == stack.Completed:
		s.up = true
		return s
	case pod:
	case state == stack.Failed && i.Restarts > 0 && i.Error == "":
		return s.fail("%s in %s", s.verdict.Reason, text.Duration(now.Sub(t.since)))
	case state == stack.Failed:
		return s.fail("%s", s.verdict.Reason)
	case state == stack.Stopped:
		return s.fail("something else stopped it")
	case state == stack.Paused:
		return s.fail("it is paused")
	case state == stack.Restarting && i.Error == "" && (i.ExitCode == 126 || i.ExitCode == 127):
		return s.fail("%s: its program was not found or cannot be run", i.Exit())
	}

	s.detail = s.verdict.Describe()
	switch runs := i.Phase == stack.PhaseRunning && i.Unknown == "" && !i.Stopping; {
	case s.verdict.State == stack.Restarting:
		s.detail = restarting(i)
	case !runs:
	case job:
		s.detail = "running"
	case i.Health == stack.HealthPassing:
		return w.hold(s, t, goal, now)
	case i.Health == "":
		return w.settle(s, t, goal, now)
	default:
		return w.awaitCheck(s, t, now)
	}
	return s
}

func restarting(i stack.Instance) string { return fmt.Sprintf("%s; restart %d", i.Exit(), i.Restarts) }

// lapse says how an instance has failed to stay up for its period, or returns "".
func (t *track) lapse(s status) string {
	if t.upAt.IsZero() || s.verdict.State == stack.Unknown {
		return ""
	}
	// A busy runtime is late with its times, so what counts is whether the period was seen to end.
	open, early := t.held < t.period, fmt.Sprintf(", before the %s of %s had passed", text.Duration(t.period), t.asker)
	crashes, _ := s.Runs.Since(t.upAt)
	switch {
	case open && len(crashes) > 0:
		return fmt.Sprintf("%s after %s%s", crashes[0].Reason, text.Duration(crashes[0].Lasted), early)
	case open && s.verdict.State == stack.Unhealthy:
		return "it turned unhealthy" + early
	case s.Phase != stack.PhaseRunning || !s.StartedAt.Equal(t.upRun):
		t.upAt = time.Time{}
	}
	return ""
}

// hold is for an instance that serves.
func (w *Wait) hold(s status, t *track, goal Goal, now time.Time) status {
	if t.needsPorts = false; t.upAt.IsZero() {
		t.upAt, t.upRun, t.period, t.hold, t.held = now, s.StartedAt, 0, 0, 0
		if w.IsNew(s.Instance) {
			t.period, t.asker, t.hold = w.Monitor, "update_config.monitor", holdFor(w.checks(s.Instance, t), now.Sub(s.UpSince))
		}
	}
	if t.hold > t.period && w.Hold() {
		t.period, t.asker = t.hold, "--wait"
	}
	if goal.Stay > t.period {
		t.period, t.asker = goal.Stay, "update_config.monitor"
	}
	if s.up = s.verdict.State.Up(); !s.up {
		s.detail = "it has crashed, so this run has to last " + text.Duration(s.Probation(now).Round(time.Second/2))
		return s
	}
	stay := goal.Stay
	if goal.Held {
		stay = t.period
	}
	end := t.upAt.Add(stay)
	s.detail, s.again = fmt.Sprintf("%s; watching it for %s", s.verdict.State, text.Duration(stay)), end
	switch {
	case t.held >= stay:
		s.detail = ""
	case now.Before(end):
	case !t.confirmed.Before(end):
		t.held, s.detail = stay, ""
	// Silence proves nothing: a busy runtime tells of an exit seconds late, and of a check's failure only after several.
	// So the period ends with a look at the instance itself.
	default:
		if t.confirming, s.due = true, true; !t.tried.Before(end) {
			s.up, s.again = false, t.tried.Add(startupStep)
			if t.complaint != "" {
				s.again, s.CheckOutput, s.detail = t.tried.Add(stallStep), t.complaint, "its check has stopped passing: "+t.complaint
			}
			s.due = !now.Before(s.again)
		}
	}
	return s
}

// holdFor is what --wait asks: one interval of the check, within which Compose would have seen a crash.
func holdFor(checks stack.Checks, age time.Duration) time.Duration {
	switch check := checks.Healthcheck; {
	case check != nil && age < check.StartPeriod && !checks.Paced(): // Docker's checks are then on another schedule
		return min(max(check.Interval, stack.DefaultStartInterval-age%stack.DefaultStartInterval), stack.LongestHold)
	case check != nil:
		return min(check.Interval, stack.LongestHold)
	case checks.Ready != nil:
		return stack.LongestHold
	}
	return 0
}

// checks takes a pod's from its service, since the cluster has them as probes.
func (w *Wait) checks(i stack.Instance, t *track) stack.Checks {
	if t.pod && i.Health != "" {
		return w.Service.Checks()
	}
	return i.Checks
}

// settle is for a running instance with no check.
func (w *Wait) settle(s status, t *track, goal Goal, now time.Time) status {
	starting := s.Startup != stack.StartupOver && now.Sub(s.UpSince) < stack.LongestStartup
	closed := goal.Endpoints && len(w.Service.Tutti.Endpoints)+len(w.Service.Sites) > 0 && !t.open
	switch t.needsPorts = closed; {
	case starting, t.ended:
		s.again = t.next(s.UpSince.Add(startupStep), startupStep)
	case closed:
		s.again = t.next(now, endpointStep)
	case s.Serves(now):
		return w.hold(s, t, goal, now)
	}
	s.due = (starting || closed || t.ended) && !now.Before(s.again)
	if s.verdict.State.Up() {
		s.verdict = stack.Verdict{State: stack.Starting}
	}
	if s.detail = s.verdict.Describe(); closed && !starting && t.closed != "" {
		s.detail, s.CheckOutput = "waiting for its endpoint to open", t.closed
	}
	return s
}

// notFound matches how shells and tutti itself say that a check's program is not there. `curl URL || exit 1` hides the code.
var notFound = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\b(ba|da|a|z)?sh: ((line )?\d+: )?\S+: (command )?not found|exited with code 127\b|no such program`)
})

// timedOut matches how tutti, an engine and a kubelet say that a check did not end.
var timedOut = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`its check did not end in|[Hh]ealth ?check .*exceeded timeout|command timed out`)
})

func lacksProgram(output string) bool {
	return stack.NamesMissingProgram(output) || notFound().MatchString(output)
}

// awaitCheck is for a running instance whose checks do not pass.
func (w *Wait) awaitCheck(s status, t *track, now time.Time) status {
	checks, age := w.checks(s.Instance, t), now.Sub(s.UpSince)
	if s.again = s.UpSince.Add(quietStart); s.verdict.State == stack.Starting && age < quietStart {
		if s.detail = "starting"; s.crashes > 0 {
			s.detail = restarting(s.Instance)
		}
	}
	if checks.Healthcheck == nil || t.pod && checks.Ready != nil { // which is then the probe that fails
		return s
	}
	budget := checks.Healthcheck.Budget()
	if timedOut().MatchString(s.CheckOutput) { // each of Docker's tries then takes that long too
		budget += time.Duration(checks.Healthcheck.Retries) * checks.Healthcheck.Timeout
	}
	spent := s.UpSince.Add(budget)
	switch {
	case checks.Paced() && s.Health == stack.HealthFailing:
		return s.fail("its check failed %s in a row", text.Count(checks.Healthcheck.Retries, "time"))
	case checks.Paced() && !t.pod, !s.CheckFails:
		return s
	}
	t.hear(s.CheckOutput, now)
	if now.Before(spent) {
		s.again = stack.Soonest(now, s.again, spent)
	}
	// A limit in the file is the user's own word on how long to wait.
	patient := w.Service.Tutti.ReadyTimeout > 0
	switch {
	case now.Before(spent):
	case checks.Paced():
		return s.fail("its check failed %s in a row", text.Count(checks.Healthcheck.Retries, "time"))
	case !patient && lacksProgram(s.CheckOutput):
		s = s.fail("the program of its check is missing")
		s.failure.Next = "add that program, or fix the healthcheck, then run `tutti up`"
		return s
	case !patient && t.stalled() >= stack.StallTime:
		return s.fail("its check keeps failing, and it has been idle for %s", stack.StallTime)
	case !t.warned:
		t.warned = true
		until := fmt.Sprintf("it has been idle for %s with no new answer", stack.StallTime)
		if patient {
			until = "its ready_timeout"
		}
		s.warning = fmt.Sprintf("Docker would have given up on its check after %s; tutti waits on, until %s", text.Duration(budget), until)
	}
	if !patient && !checks.Paced() && !t.blind {
		// Measuring begins as late as it can, so that an ordinary start pays nothing for it.
		next := t.next(s.UpSince.Add(max(quietStart, budget-stack.StallTime-stallStep)), stallStep)
		s.again, s.due = stack.Soonest(now, s.again, next), !now.Before(next)
	}
	return s
}

// lag is for an instance that is not up.
func (s status) lag(now time.Time) lag {
	l := lag{cause: stack.Failure{Instance: s.Name, Check: s.CheckOutput}, crashes: s.exits, allowed: s.allowed}
	if s.CheckOutput == "" && s.detail != "running" {
		l.cause.Reason = s.verdict.Describe()
	}
	if s.exits > 0 && (s.Role == stack.RoleJob || !s.Serves(now)) {
		l.loop = fmt.Sprintf("%s, %d times", s.Exit(), s.exits)
	}
	return l
}
