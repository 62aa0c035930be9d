package intent

import (
	"context"

	"tutti/internal/core"
	"tutti/internal/source/catalog/appfiles"
	"tutti/internal/source/composefile"
)

// WithApps lets a file name the apps of the caller's catalogs. An app's generated secrets are the same in each load
// with the options that it returns.
func (c *Caller) WithApps(file composefile.Options) composefile.Options {
	file.Apps = c.library().Finder(func(ctx context.Context, name string) (appfiles.Installation, error) {
		return c.Daemon.Installation(ctx, c.refNamed(name))
	})
	return file
}

// Needs loads the stacks that start on demand for a project, which was loaded WithApps.
func (c *Caller) Needs(ctx context.Context, p *Project) (map[string]core.Need, error) {
	loaded, err := p.Needs(ctx)
	return c.forEngine(loaded), err
}

// needsRecalling is Needs that also selects the project's services which those stacks use in turn.
func (c *Caller) needsRecalling(ctx context.Context, file composefile.Options, p *Project) (map[string]core.Need, error) {
	for {
		loaded, err := p.Needs(ctx)
		recalled := p.Recalled(loaded)
		if len(recalled) == 0 {
			return c.forEngine(loaded), err
		}
		if p.Loaded, err = composefile.Load(ctx, file, composefile.Selection{Services: append(p.Stack.Names(), recalled...)}); err != nil {
			return nil, err
		}
		if p.Stack, _, err = p.Loaded.Stack(); err != nil {
			return nil, err
		}
	}
}

func (c *Caller) forEngine(loaded map[string]composefile.Need) (needs map[string]core.Need) {
	for name, need := range loaded {
		if needs == nil {
			needs = map[string]core.Need{}
		}
		needs[name] = core.Need{Stack: need.Stack, FileEnv: c.AddedVariables(need.Env)}
	}
	return needs
}
