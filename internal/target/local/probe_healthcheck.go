package local

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/docker"
)

// portTimeout is how long a check may pass with no declared port open before Docker's verdict is taken.
const portTimeout = 30 * time.Second

func (p *prober) followHealthcheck(ctx context.Context) {
	checks := p.instance.Checks
	check := checks.Healthcheck
	s := schedule{startPeriod: check.StartPeriod, startInterval: checks.StartInterval, interval: check.Interval, retry: check.Interval, retries: check.Retries}
	if p.instance.Kind == stack.Process {
		if !checks.Paced() {
			s.eager = 10 * time.Millisecond
		}
		p.poll(ctx, p.runHealthcheck, s)
		return
	}
	if engine := p.target.docker(); engine != nil && engine.MaySkipChecks() {
		go p.scheduleChecks(ctx, engine)
	}
	switch {
	case p.health != stack.HealthPending:
	case !checks.Paced():
		p.probeContainerEagerly(ctx)
	case checks.StartInterval > 0 && check.StartInterval == 0:
		p.probeStartPeriod(ctx, s)
	}
	p.followDocker(ctx)
}

// probeStartPeriod keeps the start_interval for an engine that has none. It returns at the first pass, or after the period.
func (p *prober) probeStartPeriod(ctx context.Context, s schedule) {
	for pause := s.startInterval - p.age(); p.age() < s.startPeriod && background.Sleep(ctx, pause) == nil; pause = s.startInterval {
		problem := p.runHealthcheck(ctx)
		if problem == "" {
			p.pass()
			return
		}
		p.notYet(problem)
	}
}

// scheduleChecks is the timer of an engine that may have none. The engine still runs each check and counts the
// failures, so its own tools show the same health.
func (p *prober) scheduleChecks(ctx context.Context, engine *docker.Driver) {
	interval, seen := p.instance.Checks.Healthcheck.Interval, p.instance.CheckedAt
	for pause := interval - min(p.age(), max(time.Since(seen), 0)); background.Sleep(ctx, pause) == nil; seen = p.latest().CheckedAt {
		if pause = interval; !p.latest().CheckedAt.Equal(seen) {
			pause = 2*interval + time.Second // it has a timer, whose next turn must not be taken
		} else if err := engine.RunCheck(ctx, p.instance.ID); err != nil && ctx.Err() == nil {
			slog.Warn("cannot run a health check", "instance", p.instance.Name, "error", err)
		}
	}
}

func (p *prober) runHealthcheck(ctx context.Context) string {
	problem, err := target.RunCheck(ctx, p.target, p.instance, p.instance.Checks.Healthcheck)
	if err != nil {
		return "its check cannot be run: " + err.Error()
	}
	return problem
}

// probeContainerEagerly returns at the first pass that counts, or when Docker's verdict has to decide.
//
// The official database images first run a private set-up server, which passes their usual checks and then
// restarts. So a pass counts only if a declared port was open to the network before the check began.
func (p *prober) probeContainerEagerly(ctx context.Context) {
	declared := p.instance.TCPPorts()
	if p.latest().Health == stack.HealthPassing && p.age() > portTimeout {
		return
	}
	var passingSince time.Time
	// Running a check costs far more than reading the ports, and would slow the start that it waits for.
	nextBlindTry := p.instance.UpSince.Add(time.Second)
	for pause := time.Duration(0); background.Sleep(ctx, pause) == nil; {
		open, cheap := true, false
		if len(declared) > 0 {
			var listeners []proc.Listener
			var visible bool
			if listeners, cheap, visible = p.target.docker().Listeners(ctx, p.instance); !visible {
				return
			}
			open = target.ListensBeyondLoopback(listeners, declared...)
		}
		pause = p.backoff(50*time.Millisecond, min(p.instance.Checks.Healthcheck.Interval, 2*time.Second))
		if !open && cheap {
			if pause = min(max(p.age()/100, 10*time.Millisecond), time.Second); time.Now().Before(nextBlindTry) {
				continue
			}
			nextBlindTry = time.Now().Add(p.backoff(2*time.Second, 5*time.Second))
		}
		switch problem := p.runHealthcheck(ctx); {
		case problem != "":
			passingSince = time.Time{}
			p.notYet(problem)
		case open:
			p.pass()
			return
		case passingSince.IsZero():
			passingSince = time.Now()
			p.report(verdict{health: stack.HealthPending, problem: "its check passes, but nothing listens on " + describePorts(declared) + " yet"})
		case time.Since(passingSince) >= portTimeout:
			return
		}
	}
}

func describePorts(ports []int) string {
	words := make([]string, len(ports))
	for i, port := range ports {
		words[i] = strconv.Itoa(port)
	}
	if len(words) > 4 {
		return "its declared ports"
	}
	return "port " + strings.Join(words, " or ")
}

func (p *prober) latest() stack.Instance {
	p.target.mu.Lock()
	defer p.target.mu.Unlock()
	return p.tracked.raw
}

// followDocker passes on the verdicts of the check that the engine runs by its own schedule.
func (p *prober) followDocker(ctx context.Context) {
	var confirmed time.Time
	for {
		changed := p.tracked.rawChanged.Wait()
		switch raw := p.latest(); {
		case raw.Health == stack.HealthPassing:
			p.pass()
		case p.health == stack.HealthPending && (raw.Health != stack.HealthFailing || !p.instance.Checks.Paced()):
			p.notYet(raw.CheckOutput)
		case raw.Health != stack.HealthFailing || raw.CheckedAt.Equal(confirmed):
		// Docker's verdict may be from before tutti saw the first pass.
		case p.health == stack.HealthPassing && !p.instance.Checks.Paced() && p.runHealthcheck(ctx) == "":
			confirmed = raw.CheckedAt
		default:
			p.fail(raw.CheckOutput)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
