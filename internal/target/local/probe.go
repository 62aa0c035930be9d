package local

import (
	"cmp"
	"context"
	"slices"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/stack"
)

// verdict is what one check says. problem is empty while it passes.
type verdict struct {
	health  stack.Health
	problem string
	// fails is set if the problem is that the healthcheck's command fails.
	fails bool
}

// prober follows one check through one run of an instance.
type prober struct {
	target   *Target
	tracked  *tracked
	instance stack.Instance
	// health is the check's last verdict, which may come from before the daemon started.
	health stack.Health
	report func(verdict)
	// ofHealthcheck is false where the check is x-tutti.ready.
	ofHealthcheck bool
}

// probe starts following an instance's checks, all of which must pass. The caller holds t.mu.
func (t *Target) probe(ctx context.Context, i *tracked) {
	var checks []func(*prober, context.Context)
	if i.raw.Checks.Healthcheck != nil {
		checks = append(checks, (*prober).followHealthcheck)
	}
	if i.raw.Checks.Ready != nil {
		checks = append(checks, (*prober).followReady)
	}
	known := cmp.Or(i.memo.Health, stack.HealthPending)
	verdicts := slices.Repeat([]verdict{{health: known, problem: i.memo.Output}}, len(checks))
	rank := []stack.Health{stack.HealthFailing, stack.HealthPending, stack.HealthPassing}
	for n, follow := range checks {
		p := &prober{target: t, tracked: i, instance: i.raw, health: known, ofHealthcheck: n == 0 && i.raw.Checks.Healthcheck != nil}
		p.report = func(v verdict) {
			t.mu.Lock()
			defer t.mu.Unlock()
			if p.health = v.health; ctx.Err() != nil {
				return
			}
			verdicts[n] = v
			worst := slices.MinFunc(verdicts, func(a, b verdict) int { return slices.Index(rank, a.health) - slices.Index(rank, b.health) })
			if worst.health == stack.HealthPending {
				worst.health = ""
			}
			if worst != (verdict{i.memo.Health, i.memo.Output, i.checkFails}) {
				i.memo.Health, i.memo.Output, i.checkFails = worst.health, worst.problem, worst.fails
				t.publish(i)
			}
			i.markJudged()
		}
		go follow(p, ctx)
	}
}

func (p *prober) pass() { p.report(verdict{health: stack.HealthPassing}) }

func (p *prober) fail(problem string) {
	p.report(verdict{stack.HealthFailing, problem, p.ofHealthcheck})
}

// notYet reports a failure before the first pass. It counts for nothing until the deadline has passed.
func (p *prober) notYet(problem string) {
	if p.health == stack.HealthFailing || p.age() > p.instance.Checks.Deadline() {
		p.fail(problem)
	} else {
		p.report(verdict{stack.HealthPending, problem, p.ofHealthcheck && problem != ""})
	}
}

func (p *prober) age() time.Duration { return time.Since(p.instance.UpSince) }

// backoff is the pause between eager probes. Growing with the instance's age, it delays the result by at most
// a tenth, and leaves a slow starter in peace.
func (p *prober) backoff(least, most time.Duration) time.Duration {
	return min(max(p.age()/10, least), max(most, least))
}

// attempt runs a check once, and returns what is wrong, or "".
type attempt func(ctx context.Context) string

// schedule says how often a check is tried.
type schedule struct {
	// eager is the shortest pause before the first pass. With 0 the schedule is Docker's: startInterval during
	// startPeriod, in which no failure counts.
	eager                      time.Duration
	startPeriod, startInterval time.Duration
	// interval follows a pass, and retry a failure, of which retries in a row make an instance unhealthy.
	interval, retry time.Duration
	retries         int
}

// firstPause is Docker's before the first pass, at some age.
func (s schedule) firstPause(age time.Duration) time.Duration {
	if age < s.startPeriod {
		return cmp.Or(s.startInterval, stack.DefaultStartInterval)
	}
	return s.interval
}

// poll tries a check until the run ends, one attempt at a time.
func (p *prober) poll(ctx context.Context, try attempt, s schedule) {
	var pause time.Duration
	if s.eager == 0 && p.health == stack.HealthPending {
		pause = s.firstPause(0) - p.age()
	}
	for failures := 0; background.Sleep(ctx, pause) == nil; {
		counts := p.age() >= s.startPeriod
		switch problem := try(ctx); {
		case problem == "":
			p.pass()
			failures, pause = 0, s.interval
		case p.health == stack.HealthPending && s.eager > 0:
			p.notYet(problem)
			pause = p.backoff(s.eager, min(s.interval, time.Second))
		case p.health == stack.HealthPending && (!counts || failures+1 < s.retries):
			if p.notYet(problem); counts {
				failures++
			}
			pause = s.firstPause(p.age())
		default:
			if failures++; failures >= s.retries || p.health == stack.HealthFailing {
				p.fail(problem)
			}
			pause = s.retry
		}
	}
}
