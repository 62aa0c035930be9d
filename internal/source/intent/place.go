package intent

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"tutti/internal/core"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// RefOf says where a project's stack is, or would be.
func (c *Caller) RefOf(ctx context.Context, p *Project) (ref core.Ref, err error) {
	ref = core.Ref{Name: p.Stack.Name, HostOnly: !p.Stack.HasContainers()}
	if p.Triton != nil {
		err = c.goToCluster(ctx, &ref, p.Triton.Name, p.Triton)
		return ref, err
	}
	if ref.Connection, err = c.Connection(); err != nil && (ref.HostOnly || p.Stack.Away != nil) {
		ref.Connection, err = nil, nil
	}
	if away := p.Stack.Away; away != nil {
		err = c.goToCluster(ctx, &ref, away.TargetName, &away.Target)
	}
	return ref, err
}

// refNamed is a stack on this machine, whatever file is at hand.
func (c *Caller) refNamed(name string) core.Ref {
	ref := core.Ref{Name: name, HostOnly: true}
	if connection, err := c.Connection(); err == nil { // a stack that needs an engine is refused later
		ref.Connection = connection
	}
	return ref
}

// goToCluster points a reference at the cluster or data centre that a target means. settings is nil if no file
// tells them.
func (c *Caller) goToCluster(ctx context.Context, ref *core.Ref, name string, settings *stack.Target) error {
	if stack.Value(settings).Type == stack.SSH { // whose daemon has it as a local one
		return c.checkServer(*settings)
	}
	places, err := c.Daemon.Places(ctx, ref.Name)
	if err != nil {
		return err
	}
	if there, err := c.goToTriton(ref, name, settings, places); there {
		return err
	}
	var bound *target.Cluster
	if i := slices.IndexFunc(places.Clusters, func(c target.Cluster) bool { return c.Target == name }); i >= 0 {
		bound = &places.Clusters[i]
	}
	query := ClusterQuery{Stack: ref.Name, Target: name, Context: cmp.Or(c.KubeContext, stack.Value(settings).Context), Explicit: c.KubeContext != "", Bound: bound}
	if settings != nil {
		query.Namespace = cmp.Or(settings.Namespace, ref.Name)
	} else if bound == nil && name != string(stack.Kubernetes) {
		return stack.Invalidf("only the file of %s tells what the target %q is; go to its folder, or name it with -f", ref.Name, name)
	}
	cluster, stayed, err := c.Resolver.Cluster(query, c.Env)
	if err != nil {
		return err
	}
	if cluster.Route = stack.Value(bound).Route; settings != nil {
		cluster.Route = settings.Route
	}
	ref.Cluster, ref.Env, ref.HostOnly = &cluster, c.Env, false
	switch {
	case stayed:
		c.note(fmt.Sprintf("%s stays with the context %s, which is not the current one; --kube-context names another", ref.Name, cluster.Context))
	case bound != nil && (bound.Server != cluster.Server || bound.Namespace != cluster.Namespace):
		c.note(fmt.Sprintf("%s is also in %s, and is left there as it is", ref.Name, bound))
	}
	return nil
}

// Where says where a stack is, or returns "" for this machine.
func Where(ref core.Ref) string {
	switch tunnel := stack.Value(ref.Connection).Tunnel; {
	case tunnel != nil:
		return ref.Name + " on " + tunnel.Host
	case ref.Location().Triton != nil:
		return ref.Name + " on Triton, in " + address(ref)
	case ref.Cluster == nil:
		return ""
	case ref.Cluster.Type() == stack.GitOps:
		return ref.Name + " through " + ref.Cluster.Route.Repo + " and Flux, in " + address(ref)
	}
	return ref.Name + " on Kubernetes, in " + address(ref)
}

func address(ref core.Ref) string {
	if at := ref.Location().Triton; at != nil {
		return "the account " + at.Account + " at " + at.URL
	}
	return ref.Cluster.String()
}
