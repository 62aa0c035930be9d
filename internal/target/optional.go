package target

import (
	"context"

	"tutti/internal/host/proc"
	"tutti/internal/plan"
	"tutti/internal/stack"
)

// The core asks a target for each of these where it needs one, and does without it otherwise.

// Connector is a Target that takes up the engine, or the keys, of the command at hand.
type Connector interface {
	// Connect fails if it has to ask the engine, and that does not answer.
	Connect(ctx context.Context, connection Connection) error
}

// Placer is a Target on which addresses are settled before services start.
type Placer interface {
	// Place settles them, moving them in wanted if asked to.
	Place(ctx context.Context, wanted *stack.Stack, options PlaceOptions) ([]stack.Notice, error)
}

// Precreator is a Target that can create an instance while it waits for its dependencies.
type Precreator interface {
	// Precreate does what it can of a step without disturbing anything, and returns the rest.
	Precreate(ctx context.Context, change Change) (plan.Step, error)
}

// Router is a Target with something of its own between a service and its callers.
type Router interface {
	// Impaired says what, as of the last Refresh, keeps callers from a service whose instances are up, or "".
	Impaired(service string) string
}

// Meter is a Target that measures what instances use.
type Meter interface {
	// Usage measures running instances, by id.
	Usage(ctx context.Context, instances []stack.Instance) (map[string]stack.Usage, error)
}

// Describer is a Target on which other tools make instances of the same kind.
type Describer interface {
	// Describe works out a definition from those, and names what that misses.
	Describe(ctx context.Context, project stack.Project) (*stack.Stack, []stack.Notice, error)
}

// TaskRunner is a Target that runs one-off instances for the core, such as providers.
type TaskRunner interface {
	// RunTask runs one to its end and removes it, with any namesake that a kill has left. It only warns of one that
	// cannot be removed.
	RunTask(ctx context.Context, task OneOff, streams Streams, warn Progress) (int, error)
}

// Follower is a Target on which a running instance can be left with what another has given up.
type Follower interface {
	// HoldsOldAddress reports whether an instance may have looked up an address that a service no longer has.
	HoldsOldAddress(instance stack.Instance, service string) (bool, error)
}

// Sampler is the part of a target that tells whether an instance is still at work on its start.
type Sampler interface {
	// Sample returns proc.ErrEnded for an instance that has, and errors.ErrUnsupported for one that cannot be measured.
	Sample(ctx context.Context, instance stack.Instance) (stack.Sample, error)
	Listening(ctx context.Context, instance stack.Instance) stack.Listening
}

// RunReader is a Target that keeps the log of each run apart, and does not tell the runs' times exactly.
type RunReader interface {
	// RunLog emits the last lines of an instance's latest run, or with crashed of the last one that has ended.
	RunLog(ctx context.Context, instance stack.Instance, crashed bool, tail int, emit func(stack.LogLine) error) error
}

// Mute is a Target that may be unable to read any log.
type Mute interface {
	// NoLogs says why, or returns nil.
	NoLogs() error
}

// EphemeralStorage is a Target whose instances may take their unnamed volumes along when they go.
type EphemeralStorage interface {
	// EphemeralVolumes returns the paths of those that are known and may hold data, by the instances' ids.
	EphemeralVolumes(ctx context.Context, instances []stack.Instance) map[string][]string
}

// Poller is a Target that has no events to go by.
type Poller interface {
	// Hurry makes it look often, until relax is called.
	Hurry() (relax func())
}

// Inheritor is a Target with instances that inherit a command's environment, which outlasts the daemon there alone.
type Inheritor interface {
	// Inherited returns all the variables of a host process.
	Inherited(ctx context.Context, id string) (proc.Env, error)
}

// SecretHolder is a Target that keeps some of a stack's secrets where its specs do not show them.
type SecretHolder interface {
	// Secrets returns the values of a service's secrets and generated password, as last observed.
	Secrets(service *stack.Service) []string
}

// HomeTeller is a Target that several state folders can reach, and that can tell which of them runs a stack.
type HomeTeller interface {
	// OtherHome returns the state folder through which containers reach a name, if that is not this one, or "".
	OtherHome(ctx context.Context, name string) (string, error)
}

// Copier is a Target whose stopped instances still have their files.
type Copier interface {
	Copy(ctx context.Context, instance stack.Instance, transfer Transfer) error
}

// AnonymousVolumes is a Target that hands anonymous volumes on from one instance to the next.
type AnonymousVolumes interface {
	// HasAnonymousVolume reports whether a new instance of a service would find one at a path.
	HasAnonymousVolume(service, path string) bool
}

// TrafficSource is a Target that records the HTTP exchanges through its endpoints.
type TrafficSource interface {
	// Traffic sends the exchanges that a query selects, in batches, with their credentials masked.
	// A follow returns nil when the service's endpoints are not served, and may be resumed once they are.
	Traffic(ctx context.Context, query stack.TrafficQuery, send func(stack.TrafficBatch) error) error
}
