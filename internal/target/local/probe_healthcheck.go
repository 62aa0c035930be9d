package local

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"tutti/internal/background"
	"tutti/internal/proc"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/docker"
	"tutti/internal/target/local/driver"
	"tutti/internal/text"
)

// portPatience is how long a check may pass with no declared port open before Docker's verdict is taken.
const portPatience = 30 * time.Second

func (p *prober) followHealthcheck(ctx context.Context) {
	check, lazy := p.instance.Checks.Healthcheck, p.instance.Checks.Lazy
	if p.instance.Kind == stack.Process {
		s := schedule{eager: 10 * time.Millisecond, interval: check.Interval, retry: check.Interval, retries: check.Retries}
		if lazy {
			s.eager = 0
		}
		p.poll(ctx, p.runHealthcheck, s)
		return
	}
	if engine := p.target.docker(); engine != nil && engine.MaySkipChecks() {
		go p.scheduleChecks(ctx, engine)
	}
	if !lazy && p.health == stack.HealthPending {
		p.probeContainerEagerly(ctx)
	}
	p.followDocker(ctx)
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
	check := p.instance.Checks.Healthcheck
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	output := text.NewTranscript(nil)
	code, err := p.target.driver(p.instance.Kind).Exec(ctx, p.instance, target.Command{Args: check.Command()}, target.Streams{Out: output, Err: output})
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Sprintf("its check did not end in %s", check.Timeout)
	case err != nil:
		return "its check cannot be run: " + err.Error()
	case code != 0:
		return driver.DescribeCheck(code, strings.Join(output.Lines(), " "))
	}
	return ""
}

// probeContainerEagerly returns at the first pass that counts, or when Docker's verdict has to decide.
//
// The official database images first run a private set-up server, which passes their usual checks and then
// restarts. So a pass counts only if a declared port was open to the network before the check began.
func (p *prober) probeContainerEagerly(ctx context.Context) {
	var declared []int
	for _, port := range p.instance.Ports {
		if port.Protocol == "tcp" && !slices.Contains(declared, port.Target) {
			declared = append(declared, port.Target)
		}
	}
	if p.latest().Health == stack.HealthPassing && p.age() > portPatience {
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
			open = listensBeyondLoopback(listeners, declared...)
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
			p.notYet("its check passes, but nothing listens on " + describePorts(declared) + " yet")
		case time.Since(passingSince) >= portPatience:
			return
		}
	}
}

func listensBeyondLoopback(listeners []proc.Listener, ports ...int) bool {
	return slices.ContainsFunc(listeners, func(l proc.Listener) bool { return !l.Address.IsLoopback() && slices.Contains(ports, l.Port) })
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
		case p.health == stack.HealthPending:
			p.notYet(raw.CheckOutput)
		case raw.Health != stack.HealthFailing || raw.CheckedAt.Equal(confirmed):
		// Docker's verdict may be from before tutti saw the first pass.
		case p.health == stack.HealthPassing && !p.instance.Checks.Lazy && p.runHealthcheck(ctx) == "":
			confirmed = raw.CheckedAt
		default:
			p.report(verdict{stack.HealthFailing, raw.CheckOutput})
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
