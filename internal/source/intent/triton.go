package intent

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"tutti/internal/core"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
	"tutti/internal/target"
)

func (c *Caller) forTriton(loaded *composefile.Loaded, settings stack.Target) (p *Project, err error) {
	p = &Project{Loaded: loaded, Triton: &settings}
	var notices []stack.Notice
	if p.Stack, notices, err = loaded.OnTriton(settings); err != nil {
		return nil, err
	}
	return p, c.Report(p, notices)
}

// Engine returns the data centre that the caller's target means, and otherwise their Docker engine. It needs no stack,
// and of the project at hand only the target's entry. With an error it returns no connection if the target is to blame.
func (c *Caller) Engine(ctx context.Context) (*target.Connection, error) {
	if c.Target == "" || c.Server != nil {
		return c.Connection()
	}
	settings, err := c.library().Target(ctx, c.project(), c.Target)
	switch {
	case err != nil && c.Target == string(stack.Triton):
		return nil, err
	case err != nil:
		c.warn("the target " + c.Target + " is left aside: " + err.Error())
	case settings == nil:
		c.warn("this is about this machine, since " + c.library().UnknownTarget(c.Target).Error())
	case settings.Type == stack.Triton:
		return c.Resolver.DataCentre(*settings, c.Env)
	}
	return c.Connection()
}

// goBackToTriton points a reference at the data centre that a stack was last reached in, with the caller's agent.
func (c *Caller) goBackToTriton(ref *core.Ref, last target.Connection) {
	if last.Triton.Agent != "" {
		last.Triton = new(*last.Triton)
		last.Triton.Agent = cmp.Or(c.Env.Get("SSH_AUTH_SOCK"), last.Triton.Agent)
	}
	ref.Connection, ref.HostOnly = &last, false
}

// goToTriton points a reference at a data centre if that is what a target means, and reports whether it is.
// settings is nil if no file tells them.
func (c *Caller) goToTriton(ref *core.Ref, name string, settings *stack.Target, places target.Places) (bool, error) {
	known := slices.DeleteFunc(slices.Clone(places.Triton), func(at target.Connection) bool { return at.Triton.Target != name })
	told := settings != nil
	if !told {
		onCluster := slices.ContainsFunc(places.Clusters, func(at target.Cluster) bool { return at.Target == name })
		if onCluster || len(known) == 0 && name != string(stack.Triton) {
			return false, nil
		}
		settings = &stack.Target{Name: name, Type: stack.Triton}
	}
	if settings.Type != stack.Triton {
		return false, nil
	} else if c.KubeContext != "" {
		return true, ErrKubeContext
	}
	connection, err := c.Resolver.DataCentre(*settings, c.Env)
	// The variables alone say what `triton` means, but nothing of a target with another name.
	if !told && len(known) == 1 && (err != nil || name != string(stack.Triton)) {
		c.goBackToTriton(ref, known[0])
		return true, nil
	} else if !told && name != string(stack.Triton) {
		return true, stack.Invalidf("%s is in several data centres under the target %s; go to its folder, or name its file with -f", ref.Name, name)
	} else if err != nil {
		return true, err
	}
	for _, other := range known {
		if other.Place() != connection.Place() {
			c.note(fmt.Sprintf("%s is also in %s, and is left there as it is", ref.Name, other.Place()))
		}
	}
	ref.Connection, ref.HostOnly = connection, false
	return true, nil
}
