package cli

import (
	"cmp"
	"context"
	"slices"

	"tutti/internal/catalog"
	"tutti/internal/composefile"
	"tutti/internal/engine"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

// placeNamed is the place of a stack on this machine, whatever file is at hand.
func (a *app) placeNamed(name string) (*place, error) {
	client, err := a.daemon()
	at := &place{Client: client, ref: engine.Ref{Name: name, HostOnly: true}}
	if connection, err := a.connection(); err == nil { // a stack that needs an engine is refused later
		at.ref.Connection = connection
	}
	return at, err
}

// boundCluster returns the cluster that an instance is on: under the target that is named, or else if it is
// nowhere else. It returns nil for none.
func (a *app) boundCluster(ctx context.Context, at *place) (*target.Cluster, error) {
	here, err := at.Installation(ctx, at.ref)
	if err != nil || here.App != nil && a.globals.target == "" {
		return nil, err
	}
	places, err := at.Places(ctx, at.ref.Name)
	clusters := slices.DeleteFunc(places.Clusters, func(c target.Cluster) bool { return cmp.Or(a.globals.target, c.Target) != c.Target })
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
	return nil, stack.Invalidf("%s is on the targets %s; choose one with --target", at.ref.Name, text.List(names))
}

// findInstalled finds an instance that exists, or has left its data.
func (a *app) findInstalled(ctx context.Context, library *catalog.Library, name string) (*place, *stack.App, error) {
	at, err := a.placeNamed(name)
	if err := cmp.Or(catalog.CheckName(name), err); err != nil {
		return nil, nil, err
	}
	bound, err := a.boundCluster(ctx, at)
	if bound != nil {
		err = a.goToCluster(ctx, at, bound.Target, nil)
	} else if err == nil {
		err = a.goToNamedTarget(ctx, library, at)
	}
	if err != nil {
		return nil, nil, err
	}
	found, err := at.Installation(ctx, at.ref)
	switch at.ref.HostOnly = false; {
	case err != nil:
	case found.App == nil && found.Exists:
		err = stack.Invalidf("the stack %s was not installed from a catalog; `tutti -p %[1]s down` removes it", name)
	case found.App == nil:
		err = stack.Invalidf("nothing is installed as %s; `tutti ls` lists the stacks, and --target looks elsewhere", name)
	}
	return at, found.App, err
}

func (a *app) goToNamedTarget(ctx context.Context, library *catalog.Library, at *place) error {
	settings, err := library.Target(ctx, a.fileOptions(), a.globals.target)
	switch {
	case err != nil || settings == nil:
		return cmp.Or(err, library.UnknownTarget(a.globals.target))
	case settings.Type == stack.Local:
		return nil
	}
	return a.goToCluster(ctx, at, a.globals.target, settings)
}

// usersTarget returns the target that the user's own file has for a stack that is named with -p, or nil. A project
// at hand that defines the name comes first.
func (a *app) usersTarget(ctx context.Context, name string) (*stack.Target, error) {
	if a.globals.file.Name == "" {
		return nil, nil
	}
	options := a.fileOptions()
	settings, err := composefile.FileTarget(ctx, a.home.Targets(), options.Environ, name)
	if settings == nil {
		return nil, err
	}
	if own, _ := composefile.ProjectTarget(ctx, options, name); own != nil { // its load reports a fault
		return nil, nil
	}
	return settings, err
}
