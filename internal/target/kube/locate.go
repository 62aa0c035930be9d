package kube

import (
	"cmp"

	"tutti/internal/host/proc"
	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
)

// Request is what a command knows of where its stack is to be.
type Request struct {
	Target string
	// Context and Namespace are empty unless the file or a flag tells them.
	Context, Namespace string
	// Insists is set where a flag has named the context.
	Insists bool
}

// Locate says where a stack is. bound, if not nil, is where it was last seen: it stays there when the user's current
// context moves, until the file or a flag names another place. stayed reports that the context has moved.
func Locate(stackName string, request Request, bound *target.Cluster, env proc.Env) (at target.Cluster, stayed bool, err error) {
	at, err = cluster.Resolve(target.Cluster{Target: request.Target, Files: cluster.Files(env), Context: request.Context}, env)
	if at.Namespace = cmp.Or(request.Namespace, stackName); bound == nil {
		return at, false, err
	}
	at.Namespace = cmp.Or(request.Namespace, bound.Namespace)
	if request.Insists || request.Context != "" && request.Context != bound.Context || err == nil && at.Server == bound.Server {
		return at, false, err
	}
	at.Context = bound.Context
	if at, err = cluster.Resolve(at, env); err != nil || at.Server != bound.Server {
		at.Files, at.Server = bound.Files, bound.Server
	}
	return at, true, nil
}
