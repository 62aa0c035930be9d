package stack

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"
)

// Extension is a service's `x-tutti` key, checked and with its defaults filled in.
type Extension struct {
	Process      *HostCommand        `json:"process"`
	Endpoints    map[string]Endpoint `json:"endpoints"`
	Ready        *Ready              `json:"ready"`
	ReadyTimeout time.Duration       `json:"ready_timeout"`
	// Lazy is `eager: false`.
	Lazy        bool                `json:"lazy"`
	Job         JobMode             `json:"job"`
	Heal        bool                `json:"heal"`
	Environment map[string]Template `json:"environment"`
}

// HostCommand is what a host process runs.
type HostCommand struct {
	Command    []string `json:"command"`
	WorkingDir string   `json:"working_dir"`
	// Port, if set, is the PORT of the first replica. Each further one gets the next number.
	Port int `json:"port"`
}

// ReplicaPort is where a replica of a host process has what the first has at some port. One-offs have the index 0.
func (s *Service) ReplicaPort(port, index int) int {
	if port == 0 || port != Value(s.Tutti.Process).Port {
		return port
	}
	return port + max(index, 1) - 1
}

// ReplicaVariables are those that foreman gives each process, for a service with a HostCommand.Port.
func (s *Service) ReplicaVariables(index int) []string {
	port := Value(s.Tutti.Process).Port
	if port == 0 || index == 0 {
		return nil
	}
	return []string{"PORT=" + strconv.Itoa(s.ReplicaPort(port, index)), "PS=" + s.Name + "." + strconv.Itoa(index)}
}

// JobMode says when a job runs.
type JobMode string

// The modes of a job.
const (
	JobAlways   JobMode = "always"
	JobOnChange JobMode = "on-change"
	JobOnce     JobMode = "once"
)

// Protocol is what an endpoint speaks.
type Protocol string

// The protocols of an endpoint.
const (
	TCP  Protocol = "tcp"
	HTTP Protocol = "http"
)

// Endpoint is a named port of a service.
type Endpoint struct {
	Port     int      `json:"port"`
	PortEnv  string   `json:"port_env"`
	Publish  int      `json:"publish"`
	Protocol Protocol `json:"protocol"`
}

// ContainerPort is where the endpoint listens inside a container.
func (e Endpoint) ContainerPort() int { return cmp.Or(e.Port, e.Publish, 8080) }

// FixedHostPort is the port that a host process binds by itself, or 0 when tutti picks one for each replica.
func (e Endpoint) FixedHostPort() int {
	if e.PortEnv != "" {
		return 0
	}
	return e.Port
}

// EndpointNames lists the service's endpoints in alphabetical order.
func (s *Service) EndpointNames() []string { return slices.Sorted(maps.Keys(s.Tutti.Endpoints)) }

// Direct reports whether callers reach the endpoint at the process's own port, with no gateway between.
func (s *Service) Direct(e Endpoint) bool {
	return s.Kind() == Process && e.FixedHostPort() != 0 && (e.Publish == 0 || e.Publish == e.Port)
}

// Ready is a readiness check that tutti runs itself. Exactly one of HTTP, TCP and Log is set.
type Ready struct {
	HTTP     string `json:"http,omitempty"`
	TCP      bool   `json:"tcp,omitempty"`
	Log      string `json:"log,omitempty"`
	Endpoint string `json:"endpoint,omitempty"`
	// Port stands in for Endpoint on a container that declares one port and no endpoint.
	Port int `json:"port,omitempty"`
}

// Address is where callers on this machine reach an endpoint.
type Address struct {
	URL  string `json:"url"`
	Host string `json:"host"`
	Port int    `json:"port"`
	// Pending is the way into a cluster that has been asked for, but that no controller has given an address. With an
	// Ingress the URL is that one's; with a LoadBalancer it is another way in, if there is any.
	Pending ExposureType `json:"pending,omitempty"`
}

// LoopbackAddress is the address of a port on 127.0.0.1.
func LoopbackAddress(protocol Protocol, port int) Address {
	return Address{URL: string(protocol) + "://" + Loopback(port), Host: "127.0.0.1", Port: port}
}

// Loopback returns 127.0.0.1:port.
func Loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
