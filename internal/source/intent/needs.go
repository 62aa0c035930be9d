package intent

import (
	"context"

	"tutti/internal/core"
	"tutti/internal/source/catalog/appfiles"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
)

// withApps lets a file name the apps of the caller's catalogs. An app's generated secrets are the same in each load
// with the options that it returns.
func (c *Caller) withApps(file composefile.Options) composefile.Options {
	file.Apps = c.library().Finder(func(ctx context.Context, name string) (appfiles.Installation, error) {
		return c.Daemon.Installation(ctx, c.refNamed(name))
	})
	return file
}

// EnvironmentQuery asks for the variables that a service of the file at hand would have as a host process.
func (c *Caller) EnvironmentQuery(ctx context.Context, service string) (ref core.Ref, query core.EnvironmentQuery, err error) {
	p, err := c.Load(ctx, c.withApps(c.File()), composefile.Selection{Services: []string{service}, NoDeps: true})
	const elsewhere = "env gives addresses on this machine; for a %s's variables, run `tutti --target %s exec %s env`"
	switch {
	case err != nil:
		return ref, query, err
	case p.Stack.Away != nil:
		return ref, query, stack.Invalidf(elsewhere, "pod", c.Target, service)
	case p.Triton != nil:
		return ref, query, stack.Invalidf(elsewhere, "machine", c.Target, service)
	}
	if spec := p.Stack.Services[service]; spec != nil && spec.Kind() == stack.Container {
		p.AddPeers(p.Stack, spec)
	}
	needs, err := p.Needs(ctx)
	if err == nil {
		ref, err = c.RefOf(ctx, p)
	}
	query = core.EnvironmentQuery{Service: service, Stack: p.Stack, Dir: p.Stack.Dir, Checkout: c.checkoutOf(ctx, p.Stack), Needs: c.forCore(ctx, needs)}
	if c.Server != nil {
		query.Dir = c.Server.Folder(p.Stack.Name)
		for name, need := range query.Needs {
			query.Needs[name] = core.Need{Stack: need.Stack}
		}
	}
	return ref, query, err
}

// needsRecalling loads the stacks that start on demand for a project, and selects its services that those use in turn.
func (c *Caller) needsRecalling(ctx context.Context, file composefile.Options, p *Project) (map[string]core.Need, error) {
	for {
		loaded, err := p.Needs(ctx)
		recalled := p.Recalled(loaded)
		if len(recalled) == 0 {
			return c.forCore(ctx, loaded), err
		}
		if p.Loaded, err = composefile.Load(ctx, file, composefile.Selection{Services: append(p.Stack.Names(), recalled...)}); err != nil {
			return nil, err
		}
		if p.Stack, _, err = p.Runnable(); err != nil {
			return nil, err
		}
	}
}

func (c *Caller) forCore(ctx context.Context, loaded map[string]composefile.Need) (needs map[string]core.Need) {
	for name, need := range loaded {
		if needs == nil {
			needs = map[string]core.Need{}
		}
		needs[name] = core.Need{Stack: need.Stack, FileEnv: c.addedVariables(need.Env), Checkout: c.checkoutOf(ctx, need.Stack)}
	}
	return needs
}
