// Package intent turns what a user asks for, a file or an app with its answers, into a request for the core.
// The command line and the daemon's API both go through it. It prints nothing, asks nothing, and knows the
// user's environment only as it is told.
package intent

import (
	"context"
	"maps"
	"slices"
	"strings"

	"tutti/internal/core"
	"tutti/internal/host/home"
	"tutti/internal/host/proc"
	"tutti/internal/source/catalog"
	"tutti/internal/source/catalog/appfiles"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// Daemon knows where stacks are, and what is installed there.
type Daemon interface {
	Places(ctx context.Context, name string) (core.Places, error)
	Installation(ctx context.Context, ref core.Ref) (appfiles.Installation, error)
}

// Resolver turns a target's settings into an address, from the user's kubeconfig or Triton's variables.
type Resolver interface {
	// Cluster also reports whether the stack stays where it is bound although the current context is another.
	Cluster(ClusterQuery, proc.Env) (at target.Cluster, stayed bool, err error)
	DataCentre(stack.Target, proc.Env) (*target.Connection, error)
}

// ClusterQuery is what is known of where a stack is to be.
type ClusterQuery struct {
	Stack, Target string
	// Context and Namespace are empty unless the file or a flag tells them. Explicit is set if a flag has named the context.
	Context, Namespace string
	Explicit           bool
	// Bound is where the stack was last seen, if anywhere.
	Bound *target.Cluster
}

// Caller is a user with their surroundings. To read a file alone needs only Env.
type Caller struct {
	Daemon   Daemon
	Resolver Resolver
	Home     home.Dir
	Env      proc.Env
	// Connection finds the user's Docker engine.
	Connection func() (*target.Connection, error)
	// Target and KubeContext are --target and --kube-context.
	Target, KubeContext string
	// Warn, if set, is told what is amiss in a file, and Note what is worth knowing of where a stack goes.
	Warn, Note func(string)
}

func (c *Caller) warn(message string) {
	if c.Warn != nil {
		c.Warn(message)
	}
}

func (c *Caller) note(message string) {
	if c.Note != nil {
		c.Note(message)
	}
}

func (c *Caller) library() *catalog.Library { return catalog.Open(c.Home, c.Env) }

// AddedVariables lists those of a project that are not the caller's own.
func (c *Caller) AddedVariables(project map[string]string) (env proc.Env) {
	added := maps.Clone(project)
	for _, entry := range c.Env {
		key, _, _ := strings.Cut(entry, "=")
		delete(added, key)
	}
	for _, key := range slices.Sorted(maps.Keys(added)) {
		env = append(env, key+"="+added[key])
	}
	return env
}
