package readiness

import (
	"errors"
	"time"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
)

// The pauses between measurements: of a start with no check, of endpoints that are closed, and of a failing check.
const (
	startupStep  = stack.SettleTime / 2
	endpointStep = 50 * time.Millisecond
	stallStep    = time.Second
)

// diesDownIn is how long a start that has been busy must be idle. On a crowded machine it can seem so for a moment.
const diesDownIn = 3 * startupStep

// mostFailures gives a runtime the time to report that the instance has ended, if that is why it cannot be measured.
const mostFailures = 6

// idleShare is the part of one processor below which an instance counts as idle.
const idleShare = 10

// gauge is what has been measured of one run.
type gauge struct {
	run time.Time
	// tried is when the last measurement ended, and last is the last that worked.
	tried time.Time
	last  stack.Sample
	// blind is set if it cannot be measured, which is taken to be so after some failures in a row.
	blind    bool
	failures int
	// ended is set if it was found gone, which its runtime has yet to tell.
	ended bool
	// idleSince is zero while it is busy. heardAt is when its check last gave an answer that is not among answers.
	idleSince, heardAt time.Time
	answers            map[string]bool
	// confirming is set when a period is over. confirmed is when it was last found to run and to pass its check, and
	// complaint what that has said instead.
	confirming bool
	confirmed  time.Time
	complaint  string
	// needsPorts is set while its endpoints are awaited. open and closed are how they were found.
	needsPorts, open bool
	closed           string
}

// next is when the next measurement is due.
func (g *gauge) next(first time.Time, step time.Duration) time.Time {
	if g.tried.IsZero() {
		return first
	}
	return g.tried.Add(step)
}

// hear takes an answer that comes again for no news, as curl's alternate with the milliseconds that it took.
func (g *gauge) hear(answer string, now time.Time) {
	const most = 100
	if g.answers[answer] {
		return
	}
	if len(g.answers) == 0 || len(g.answers) >= most {
		g.answers = map[string]bool{}
	}
	g.answers[answer], g.heardAt = true, now
}

// stalled is for how long it has been seen to be idle with no new answer.
func (g *gauge) stalled() time.Duration {
	if g.idleSince.IsZero() {
		return 0
	}
	return min(g.last.At.Sub(g.idleSince), g.last.At.Sub(g.heardAt))
}

// Probe measures one instance. Sample returns errors.ErrUnsupported where that can never be done.
type Probe struct {
	Sample    func() (stack.Sample, error)
	Listening func() stack.Listening
	// Check runs a healthcheck once, and returns what is wrong, or "".
	Check func(*stack.Healthcheck) string
	Now   func() time.Time
}

// Measure takes the measurement that a finding asks for, and returns how far the instance's start has come. It may be
// called for several instances at once.
func (w *Wait) Measure(i stack.Instance, probe Probe) stack.Startup {
	w.mu.Lock()
	t := w.tracks[i.ID]
	g, checks := t.gauge, w.checks(i, t)
	w.mu.Unlock()

	startup := i.Startup
	starting := i.Health == "" && startup != stack.StartupOver && probe.Now().Sub(i.UpSince) < stack.LongestStartup
	switch {
	case starting:
		if startup = g.sample(probe, true, startup); checks.Listens && !g.ended {
			startup = stack.StartupBusy // until its port opens
		}
		// What is merely busy is no reason to fail at --wait-timeout.
		if !g.ended && !w.end().IsZero() && w.end().Sub(probe.Now()) < 2*startupStep {
			startup = stack.StartupOver
		}
	case g.confirming:
		g.confirm(probe, checks)
	case !g.needsPorts:
		g.sample(probe, false, startup)
	}
	if startup == stack.StartupBusy && starting || g.needsPorts {
		listening := probe.Listening()
		if g.open, g.closed = listening.Closed == "", listening.Closed; listening.Any {
			startup = stack.StartupOver
		}
	}
	g.tried = probe.Now()

	w.mu.Lock()
	defer w.mu.Unlock()
	t.gauge = g
	return startup
}

// confirm leaves alone a check that has a schedule of its own.
func (g *gauge) confirm(probe Probe, checks stack.Checks) {
	began := probe.Now()
	g.confirming, g.complaint = false, ""
	if g.sample(probe, false, stack.StartupOver); !g.blind && g.last.At.Before(began) {
		return
	}
	if checks.Healthcheck != nil && !checks.Paced() {
		g.complaint = probe.Check(checks.Healthcheck)
	}
	if g.complaint == "" {
		g.confirmed = began
	}
}

// sample leaves the start as it was after an error: the instance may have just exited, which must not pass for idleness.
func (g *gauge) sample(probe Probe, starting bool, startup stack.Startup) stack.Startup {
	sample, err := probe.Sample()
	before := g.last
	switch g.ended = errors.Is(err, proc.ErrEnded); {
	case g.ended:
		return startup
	case errors.Is(err, errors.ErrUnsupported), err != nil && g.failures >= mostFailures:
		g.blind = true
		return stack.StartupOver
	case err != nil:
		g.failures++
		return startup
	}
	if g.last, g.failures = sample, 0; before.At.IsZero() {
		if sample.Runnable && starting {
			return stack.StartupBusy
		}
		return startup
	}
	// Answering its check may catch a server at work once, but hardly twice in a row.
	if sample.CPU-before.CPU >= sample.At.Sub(before.At)/idleShare || sample.Runnable && (starting || before.Runnable) {
		g.idleSince = time.Time{}
		return stack.StartupBusy
	}
	if g.idleSince.IsZero() {
		g.idleSince = before.At
	}
	if startup == stack.StartupBusy && sample.At.Sub(g.idleSince) < diesDownIn {
		return stack.StartupBusy
	}
	return stack.StartupOver
}
