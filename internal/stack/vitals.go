package stack

import (
	"time"

	"github.com/compose-spec/compose-go/v2/types"
)

// Role says what an exit means.
type Role int8

// The roles. A service that is neither a server nor a job may go on running, or end with 0.
const (
	RoleOther Role = iota
	RoleServer
	RoleJob
)

// IsServer reports whether the service shows that it is meant to go on running.
func (s *Service) IsServer() bool {
	switch {
	case s.IsJob():
		return false
	case s.Provider != nil, len(s.Tutti.Endpoints)+len(s.Compose.Ports) > 0:
		return true
	}
	return s.RestartPolicy().Mode != types.RestartPolicyNo && (s.AwaitedHealthy || s.Checks().Any() || s.Rollout(false).StartFirst)
}

// Role is that of the service's replicas.
func (s *Service) Role() Role {
	switch {
	case s.IsJob():
		return RoleJob
	case s.IsChart(): // whose pods are of any kind
		return RoleOther
	case s.IsServer(), s.Rendering != nil: // a Deployment restarts whatever exits
		return RoleServer
	}
	return RoleOther
}

// Startup is how far the present run of an instance with no check has come.
type Startup int8

// The stages of a start. Only an operation that waits for the instance measures them.
const (
	StartupUnmeasured Startup = iota
	StartupBusy
	StartupOver
)

// Vitals is what tutti has found out about an instance, beyond what its runtime says.
type Vitals struct {
	// ExitUnknown is set by a target whose runtime has forgotten the last exit code, and CheckFails while the
	// healthcheck's command fails.
	ExitUnknown bool `json:"-"`
	CheckFails  bool `json:"-"`
	// The core keeps the rest, in one way for all targets.
	Role    Role    `json:"-"`
	Startup Startup `json:"-"`
	Runs    Runs    `json:"-"`
}

// Sample is one measurement of an instance's processes.
type Sample struct {
	At time.Time
	// CPU is the processor time that they have used so far.
	CPU time.Duration
	// Runnable is set if one of them runs, or waits for a processor or a disk. A starved one uses little time.
	Runnable bool
}

// Listening says which of an instance's ports are open.
type Listening struct {
	// Any is set if one of its declared ports listens.
	Any bool
	// Closed says why one of its endpoints takes no connection, or is empty if they all do.
	Closed string
}
