package intent

import (
	"cmp"
	"context"
	"slices"

	"tutti/internal/core"
	"tutti/internal/source/catalog"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

// Targets lists the names that an install can go to from any folder: the built-in ones, and then those of the
// user's file. The built-in ones are there even with an error.
func (c *Caller) Targets(ctx context.Context) ([]string, error) {
	builtIn := []string{string(stack.Local), string(stack.Kubernetes)}
	own, err := composefile.FileTargets(ctx, c.Home.Targets())
	return slices.Concat(builtIn, slices.DeleteFunc(own, func(name string) bool { return slices.Contains(builtIn, name) })), err
}

// Installed finds an instance that exists, or has left its data. Its app holds the secrets.
func (c *Caller) Installed(ctx context.Context, name string) (core.Ref, *stack.App, error) {
	ref := c.refNamed(name)
	if err := catalog.CheckName(name); err != nil {
		return ref, nil, err
	}
	bound, err := c.boundCluster(ctx, ref)
	if bound != nil {
		err = c.goToCluster(ctx, &ref, bound.Target, nil)
	} else if err == nil {
		err = c.goToNamedTarget(ctx, &ref)
	}
	if err != nil {
		return ref, nil, err
	}
	found, err := c.Daemon.Installation(ctx, ref)
	switch ref.HostOnly = false; {
	case err != nil:
	case found.App == nil && found.Exists:
		err = stack.Invalidf("the stack %s was not installed from a catalog; `tutti -p %[1]s down` removes it", name)
	case found.App == nil:
		err = stack.Invalidf("nothing is installed as %s; `tutti ls` lists the stacks, and --target looks elsewhere", name)
	}
	return ref, found.App, err
}

// boundCluster returns the cluster that an instance is on: under the target that is named, or else if it is
// nowhere else. It returns nil for none.
func (c *Caller) boundCluster(ctx context.Context, ref core.Ref) (*target.Cluster, error) {
	here, err := c.Daemon.Installation(ctx, ref)
	if err != nil || here.App != nil && c.Target == "" {
		return nil, err
	}
	places, err := c.Daemon.Places(ctx, ref.Name)
	clusters := slices.DeleteFunc(places.Clusters, func(at target.Cluster) bool { return cmp.Or(c.Target, at.Target) != at.Target })
	switch len(clusters) {
	case 0:
		return nil, err
	case 1:
		return &clusters[0], nil
	}
	var names []string
	for _, cluster := range clusters {
		names = append(names, cluster.Target)
	}
	return nil, stack.Invalidf("%s is on the targets %s; choose one with --target", ref.Name, text.List(names))
}

func (c *Caller) goToNamedTarget(ctx context.Context, ref *core.Ref) error {
	settings, err := c.library().Target(ctx, c.project(), c.Target)
	switch {
	case err != nil || settings == nil:
		return cmp.Or(err, c.library().UnknownTarget(c.Target))
	case settings.Type == stack.Local:
		return nil
	}
	return c.goToCluster(ctx, ref, c.Target, settings)
}
