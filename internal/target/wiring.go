package target

import (
	"context"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

// Relayer is a Target whose containers can reach what is on this machine's loopback.
type Relayer interface {
	// HostRoute says how they do.
	HostRoute(ctx context.Context) (HostRoute, error)
	// Bridge makes the stack's bridges exactly these, and Unbridged names the ones that it would have to make.
	Bridge(ctx context.Context, project stack.Project, bridges []Bridge, warn Progress) error
	Unbridged(ctx context.Context, bridges []Bridge) ([]string, error)
}

// Diverter is a Target whose services can be intercepted.
type Diverter interface {
	// Divert stops a service's instances and sends its traffic to a program on this machine, until Undivert.
	Divert(ctx context.Context, diversion Diversion) ([]stack.Detour, error)
	Undivert(ctx context.Context, service string) error
}

// HostRoute is the way from containers to this machine's loopback. The zero value means through bridges.
type HostRoute struct {
	// Name is the one that the engine gives this machine.
	Name string
	// Refusal says why there is no way, and the hint.
	Refusal string
}

// Bridge gives a name on container networks to something that is reached on this machine's loopback.
type Bridge struct {
	Name        string
	Networks    map[string]types.NetworkConfig
	Attachments map[string]*types.ServiceNetworkConfig
	// Ports are keyed by their endpoints' names.
	Ports map[string]Forward
	// Optional is set where no container has asked for it.
	Optional bool
	// Dormant is set while what it stands for is away. A relay that is there then stays, and with it its address.
	Dormant bool
}

// NamesBridge is the name of the bridge that carries the local names.
const NamesBridge = "local-names"

// Forward is one port of a bridge.
type Forward struct {
	// From is the port that containers call, and To the one on 127.0.0.1; 0 while that is not known.
	From, To int
	// Own sends callers to the stack's own endpoint instead.
	Own bool
	// LocalNames sends them to the gateway's local names, by the scheme that the port is keyed by.
	LocalNames bool
	// Hosts are the names that it may lead to.
	Hosts []string
}

// Diversion hands a service to a program on this machine.
type Diversion struct {
	Project stack.Project
	Removal
	// Ports holds the ones that the user has chosen for the program, by endpoint; "" stands for the only one.
	Ports map[string]int
	// Remote is set where the program is on another machine, so that those ports are not this one's.
	Remote bool
}
