package target

import (
	"context"
	"time"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
)

// Cluster says where on Kubernetes a stack is. It holds no credential.
type Cluster struct {
	// Target is the name that the user knows it by.
	Target string `json:"target"`
	// Files are the kubeconfig files, and Context the one in them that leads to Server.
	Files     []string `json:"files,omitempty"`
	Context   string   `json:"context"`
	Server    string   `json:"server"`
	Namespace string   `json:"namespace"`
	// Route is set where Flux applies the stack.
	Route stack.Route `json:"gitops,omitzero"`
}

// Type says how the stack gets there.
func (c Cluster) Type() stack.TargetType {
	if c.Route != (stack.Route{}) {
		return stack.GitOps
	}
	return stack.Kubernetes
}

func (c Cluster) String() string {
	return "the namespace " + c.Namespace + " of the context " + c.Context + " (" + c.Server + ")"
}

// Orchestrator is a Target that schedules and rolls instances by itself, and that other machines change too. It
// puts a workload for each service into the view. Its End takes whole services.
type Orchestrator interface {
	Target
	// Reach takes up the credentials of the command at hand.
	Reach(cluster Cluster, env proc.Env) error
	// Validate refuses a stack that needs the name of someone else's object.
	Validate(ctx context.Context, wanted *stack.Stack) error
	// Render gives the wanted services their objects, in place. It leaves those of a revision as they are.
	Render(wanted *stack.Stack) error
}

// Announcer is an Orchestrator that applies services one by one.
type Announcer interface {
	// Announce makes the names of a service resolve before it is applied. What fails is left for Apply to report.
	Announce(ctx context.Context, service *stack.Service)
}

// StateBackend keeps a stack's state where all who deploy it can read it.
type StateBackend interface {
	// Lock waits until no one else works on the stack. held ends if someone takes the lock over.
	Lock(ctx context.Context, options LockOptions) (held context.Context, unlock func(), err error)
	// Locked reports whether someone seems to be at work on the stack.
	Locked() bool
	// State returns the entry that was last seen, unless its version is the given one. The version is "" if there is none.
	State(ctx context.Context, unless string) (state []byte, version string, err error)
	// Revision returns the entry of a revision.
	Revision(ctx context.Context, number int) ([]byte, error)
	// Store needs the lock. It adds revisions, replaces the state, and then drops the revisions that are not kept.
	Store(ctx context.Context, state []byte, added map[int][]byte, kept []int) (version string, err error)
	// Unstored reports whether the target has something of its own for the next Store to keep.
	Unstored() bool
	// Erase needs the lock, and removes all entries.
	Erase(ctx context.Context) error
}

// LockOptions bend Lock.
type LockOptions struct {
	// Holder tells others who has the lock, and for what.
	Holder string
	// Create makes the place for the stack, if that is missing.
	Create bool
	// Timeout bounds the wait for another holder.
	Timeout time.Duration
	Waiting Progress
}
