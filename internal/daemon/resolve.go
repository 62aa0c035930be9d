package daemon

import (
	"tutti/internal/host/proc"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube"
	"tutti/internal/target/local/docker"
	"tutti/internal/target/triton"
)

// Resolver finds engines, clusters and data centres as their own tools do. It contacts none of them.
type Resolver struct{}

// Engine finds the Docker engine of a context, or with none the user's current one.
func (Resolver) Engine(context string, env proc.Env) (*target.Connection, error) {
	connection, err := docker.Resolve(context, env)
	return &connection, err
}

// Cluster implements intent.Resolver.
func (Resolver) Cluster(q intent.ClusterQuery, env proc.Env) (target.Cluster, bool, error) {
	return kube.Locate(q.Stack, kube.Request{Target: q.Target, Context: q.Context, Namespace: q.Namespace, Insists: q.Explicit}, q.Bound, env)
}

// DataCentre implements intent.Resolver.
func (Resolver) DataCentre(settings stack.Target, env proc.Env) (*target.Connection, error) {
	return triton.Resolve(settings, env)
}
