package stack

import (
	"strconv"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
)

// The times that decide when a service counts as up, and when it has failed.
const (
	// SettleTime is how long an instance with no check must stay up.
	SettleTime = 500 * time.Millisecond
	// LongestStartup is how long such an instance may be taken to be starting, because it is busy.
	LongestStartup = 10 * time.Second
	// LongestHold bounds how long --wait watches an instance that has got ready.
	LongestHold = 5 * time.Second
	// DefaultStartInterval is Docker's pause between checks during a start_period.
	DefaultStartInterval = 5 * time.Second
	// DefaultMonitor is how long a deploy watches a new instance, unless the file says.
	DefaultMonitor = 5 * time.Second
	// CrashMemory is how long a crash counts against an instance, and LongestProbation the most that it asks of a later run.
	CrashMemory      = 5 * time.Minute
	LongestProbation = 30 * time.Second
	// RevisionWatch is how long after `up` a crash of a new instance fails its revision.
	RevisionWatch = time.Minute
	// StallTime is how long an instance must be idle, with no new answer from its check, to be given up.
	StallTime = 10 * time.Second
	// DefaultDeadline bounds the wait for readiness.
	DefaultDeadline = 120 * time.Second
	// LongDeadline bounds pulls, builds, hooks and jobs.
	LongDeadline = time.Hour
	// CrashLoopExits exits, and CrashLoopWindow without getting ready, make a crash loop.
	CrashLoopExits  = 3
	CrashLoopWindow = 30 * time.Second
)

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
