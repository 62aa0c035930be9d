package stack

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// Checks are the checks that an instance was made with. They stay with it when its service's spec moves on.
type Checks struct {
	Healthcheck *Healthcheck `json:"healthcheck,omitempty"`
	Ready       *Ready       `json:"ready,omitempty"`
	Lazy        bool         `json:"lazy,omitempty"`
	// StartInterval is the file's, which not every engine keeps with the healthcheck.
	StartInterval time.Duration `json:"start_interval,omitempty"`
	// FixedPort is where a host process's `ready` check asks, if the file chose that port.
	FixedPort int `json:"fixed_port,omitempty"`
	// Listens is set on a host process that is expected on its PORT, so that to be idle is no sign of having started.
	Listens bool `json:"listens,omitempty"`
	// Timeout is the service's ready_timeout, if it has one.
	Timeout time.Duration `json:"timeout,omitempty"`
}

// Deadline is how long an instance may take to pass its checks.
func (c Checks) Deadline() time.Duration {
	h := Value(c.Healthcheck)
	return cmp.Or(c.Timeout, max(DefaultDeadline, h.StartPeriod+time.Duration(h.Retries)*(h.Interval+h.Timeout)))
}

// Paced reports whether the healthcheck's own schedule and verdict hold from the start.
func (c Checks) Paced() bool {
	return c.Healthcheck != nil && (c.Lazy || c.StartInterval > 0 || c.Healthcheck.StartInterval > 0)
}

// Budget is how long the check may fail from the start before Docker calls its container unhealthy.
func (h *Healthcheck) Budget() time.Duration {
	return h.StartPeriod + time.Duration(h.Retries)*h.Interval
}

// Any reports whether there is a check to ask.
func (c Checks) Any() bool { return c.Healthcheck != nil || c.Ready != nil }

// Settles reports whether the instance runs with no check, so that it comes up by outlasting SettleTime.
func (i Instance) Settles() bool { return i.Phase == PhaseRunning && !i.Checks.Any() }

// TCPPorts lists the ones that the instance declares, the image's included.
func (i Instance) TCPPorts() (ports []int) {
	for _, port := range i.Ports {
		if port.Protocol == "tcp" && !slices.Contains(ports, port.Target) {
			ports = append(ports, port.Target)
		}
	}
	return ports
}

// PublishedAddress says where the engine publishes one of those on this machine, or is empty.
func (i Instance) PublishedAddress(port int) string {
	for _, p := range i.Ports {
		if p.Target == port && p.Protocol == "tcp" && p.Published != 0 {
			return p.Address()
		}
	}
	return ""
}

// missingProgram matches what runc and crun say of one.
var missingProgram = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`executable file .*not found|exec: .*no such file or directory`)
})

// NamesMissingProgram reports whether a runtime's message says that a container's program is not there.
func NamesMissingProgram(message string) bool { return missingProgram().MatchString(message) }

// Healthcheck is a Compose or image health check with Docker's defaults filled in.
type Healthcheck struct {
	// Test starts with CMD or CMD-SHELL.
	Test        []string      `json:"test"`
	Interval    time.Duration `json:"interval"`
	Timeout     time.Duration `json:"timeout"`
	StartPeriod time.Duration `json:"start_period,omitempty"`
	Retries     int           `json:"retries"`
	// StartInterval is 0 unless the file or the image sets it.
	StartInterval time.Duration `json:"start_interval,omitempty"`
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
		Test:          h.Test,
		Interval:      time.Duration(Value(h.Interval)),
		Timeout:       time.Duration(Value(h.Timeout)),
		StartPeriod:   time.Duration(Value(h.StartPeriod)),
		StartInterval: time.Duration(Value(h.StartInterval)),
		Retries:       int(Value(h.Retries)),
	})
}

// Checks returns the checks that an instance of the service is made with.
func (s *Service) Checks() Checks {
	checks := Checks{Healthcheck: s.Healthcheck(), Ready: s.Tutti.Ready, Lazy: s.Tutti.Lazy, Timeout: s.Tutti.ReadyTimeout}
	checks.StartInterval = time.Duration(Value(Value(s.Compose.HealthCheck).StartInterval))
	if s.Kind() == Process {
		checks.FixedPort = s.Tutti.Endpoints[Value(s.Tutti.Ready).Endpoint].FixedHostPort()
		for _, endpoint := range s.Tutti.Endpoints {
			checks.Listens = checks.Listens || endpoint.Port != 0 && endpoint.Port == s.Tutti.Process.Port
		}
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
