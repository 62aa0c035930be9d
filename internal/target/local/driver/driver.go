// Package driver is the contract between the local target and the two things that it runs instances with.
// A driver works on single instances and holds no policy.
package driver

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// Driver runs one kind of instance. A method that changes an instance reports it to the Sink before it returns.
type Driver interface {
	target.Sessions
	// Refresh lists afresh, and from then on watches.
	Refresh(ctx context.Context) error
	// Create makes an instance without starting it, and returns its id.
	Create(ctx context.Context, creation Creation) (string, error)
	// Start starts an instance unless it runs.
	Start(ctx context.Context, instance stack.Instance, service *stack.Service, caller target.Caller) error
	Stop(ctx context.Context, id string, grace *time.Duration) error
	Signal(ctx context.Context, id, signal string) error
	Remove(ctx context.Context, id string, volumes bool) error
	Usage(ctx context.Context, instances []stack.Instance) (map[string]stack.Usage, error)
	Logs(ctx context.Context, instance stack.Instance, lines stack.LogRange, emit func(stack.LogLine) error) error
}

// Renamer is a Driver whose instances cannot share a name, so that a replacement starts under another.
type Renamer interface {
	// Finish gives a replacement its own name, once its predecessors are gone.
	Finish(ctx context.Context, instance stack.Instance) error
}

// PreStarter is a Driver that has pre_start hooks. With any other, a target's Review refuses them.
type PreStarter interface {
	// PreStart runs one for an instance and returns its exit code.
	PreStart(ctx context.Context, instance stack.Instance, creation Creation, hook types.PreStartHook, streams target.Streams) (int, error)
}

// Sink takes what a driver observes.
type Sink interface {
	Put(instance stack.Instance)
	Drop(id string)
	// Unreachable says why instances of a kind cannot be observed; nil, that they can again.
	Unreachable(kind stack.Kind, err error)
}

// Creation describes an instance to be made.
type Creation struct {
	Project stack.Project
	Service *stack.Service
	Digest  string
	Index   int
	// Predecessor is the instance that it replaces, which still exists.
	Predecessor *stack.Instance
	// Volumes are the anonymous ones that the replica has had. It takes those that it has a place for.
	Volumes []stack.Mount
	// Peers returns the instances of another service.
	Peers  func(service string) []stack.Instance
	Caller target.Caller
	// Warn takes what the runtime has to say about the instance.
	Warn target.Progress
}

// Variables lists the variables that have a value, sorted.
func Variables(environment types.MappingWithEquals) proc.Env {
	var env proc.Env
	for _, key := range slices.Sorted(maps.Keys(environment)) {
		if value := environment[key]; value != nil {
			env = append(env, key+"="+*value)
		}
	}
	return env
}
