package stack

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
)

// The times that decide when a service counts as up, and when it has failed.
const (
	// SettleTime is how long an instance with no check must stay up.
	SettleTime = 500 * time.Millisecond
	// DefaultDeadline bounds the wait for readiness.
	DefaultDeadline = 120 * time.Second
	// LongDeadline bounds pulls, builds, hooks and jobs.
	LongDeadline = time.Hour
	// CrashLoopExits exits, and CrashLoopWindow without getting ready, make a crash loop.
	CrashLoopExits  = 3
	CrashLoopWindow = 30 * time.Second
)

// Healthcheck is a Compose or image health check with Docker's defaults filled in.
type Healthcheck struct {
	// Test starts with CMD or CMD-SHELL.
	Test        []string      `json:"test"`
	Interval    time.Duration `json:"interval"`
	Timeout     time.Duration `json:"timeout"`
	StartPeriod time.Duration `json:"start_period,omitempty"`
	Retries     int           `json:"retries"`
}

// NewHealthcheck fills in defaults. It returns nil for a check that is absent or turned off.
func NewHealthcheck(h Healthcheck) *Healthcheck {
	if len(h.Test) < 2 || h.Test[0] == "NONE" {
		return nil
	}
	h.Interval = cmp.Or(h.Interval, 30*time.Second)
	h.Timeout = cmp.Or(h.Timeout, 30*time.Second)
	h.Retries = cmp.Or(h.Retries, 3)
	return &h
}

// Command is the check as an argument list.
func (h *Healthcheck) Command() []string {
	if h.Test[0] == "CMD-SHELL" {
		return []string{"/bin/sh", "-c", strings.Join(h.Test[1:], " ")}
	}
	return h.Test[1:]
}

// Healthcheck returns the check that the file declares, or nil. An image may bring its own.
func (s *Service) Healthcheck() *Healthcheck {
	h := s.Compose.HealthCheck
	if h == nil || h.Disable {
		return nil
	}
	return NewHealthcheck(Healthcheck{
		Test:        h.Test,
		Interval:    time.Duration(Value(h.Interval)),
		Timeout:     time.Duration(Value(h.Timeout)),
		StartPeriod: time.Duration(Value(h.StartPeriod)),
		Retries:     int(Value(h.Retries)),
	})
}

// Checks returns the checks that an instance of the service is made with.
func (s *Service) Checks() Checks {
	checks := Checks{Healthcheck: s.Healthcheck(), Ready: s.Tutti.Ready, Lazy: s.Tutti.Lazy, Timeout: s.Tutti.ReadyTimeout}
	if s.Kind() == Process {
		checks.FixedPort = s.Tutti.Endpoints[Value(s.Tutti.Ready).Endpoint].FixedHostPort()
	}
	return checks
}

// Deadline is how long an instance may take to get ready, or to complete if the service is a job.
func (s *Service) Deadline(instance Instance) time.Duration {
	if s.IsJob() {
		return cmp.Or(s.Tutti.ReadyTimeout, LongDeadline)
	}
	return Checks{Healthcheck: instance.Checks.Healthcheck, Timeout: s.Tutti.ReadyTimeout}.Deadline()
}

// RestartPolicy says when an instance that exited is started again.
type RestartPolicy struct {
	// Mode is no, always, on-failure or unless-stopped; empty means no.
	Mode string `json:"mode,omitempty"`
	// Limit caps the restarts under on-failure; 0 means no cap.
	Limit int `json:"limit,omitempty"`
}

// RestartPolicy merges `restart` and `deploy.restart_policy`; the second wins, as in Compose.
func (s *Service) RestartPolicy() RestartPolicy {
	mode, count, _ := strings.Cut(s.Compose.Restart, ":")
	limit, _ := strconv.Atoi(count)
	if deploy := s.Compose.Deploy; deploy != nil && deploy.RestartPolicy != nil {
		mode, limit = deploy.RestartPolicy.Condition, int(Value(deploy.RestartPolicy.MaxAttempts))
	}
	switch mode {
	case "none":
		mode = types.RestartPolicyNo
	case "any":
		mode = types.RestartPolicyAlways
	}
	return RestartPolicy{Mode: mode, Limit: limit}
}

// Always reports whether even a clean exit is followed by a restart.
func (p RestartPolicy) Always() bool {
	return p.Mode == types.RestartPolicyAlways || p.Mode == types.RestartPolicyUnlessStopped
}

// AfterReboot reports whether an instance comes back with the machine, as Docker's manual has it.
func (p RestartPolicy) AfterReboot(stopped bool) bool {
	return p.Mode == types.RestartPolicyAlways || p.Mode == types.RestartPolicyUnlessStopped && !stopped
}

// Allows reports whether an exit with code, after so many restarts, is followed by another.
func (p RestartPolicy) Allows(code, restarts int) bool {
	if p.Mode == types.RestartPolicyOnFailure {
		return code != 0 && (p.Limit == 0 || restarts < p.Limit)
	}
	return p.Always()
}

// Value returns what p points to, or the zero value.
func Value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}
