package core

import (
	"slices"
	"strings"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// ErrNoStack means that no stored stack has the name or id.
var ErrNoStack = stack.Invalidf("there is no such stack")

// OnThisMachine follows the name of a stack whose id is just its name, to mean that one and no namesake.
const OnThisMachine = "@local"

// Locate finds a stored stack for a caller who has no file. A name means the stack of that name that is up, this
// machine's first. For a change it never passes over this machine's, since the name is also that one's id. env stands
// in for a command's, if no command has brought its own.
func (m *Manager) Locate(nameOrID string, env proc.Env, forChange bool) (Ref, error) {
	id := strings.TrimSuffix(nameOrID, OnThisMachine)
	named := slices.DeleteFunc(m.all(), func(c *controller) bool { return !c.isStored() || c.id != id && c.header().Name != nameOrID })
	if len(named) == 0 {
		return Ref{}, ErrNoStack
	}
	up := slices.DeleteFunc(slices.Clone(named), func(c *controller) bool { return !c.present() })
	switch own := named[0].id == id; { // they are sorted by id
	case len(named) == 1, own && (named[0].present() || len(up) == 0):
		return named[0].ref(env), nil
	case len(up) == 1 && (!own || !forChange):
		return up[0].ref(env), nil
	}
	var ids []string
	for _, c := range named {
		if ids = append(ids, c.id); c.id == id {
			ids[0] += OnThisMachine
		}
	}
	return Ref{}, stack.Invalidf("several stacks are named %s; use one of %s", nameOrID, text.List(ids))
}

// Present finds every stack that is up.
func (m *Manager) Present(env proc.Env) (refs []Ref) {
	for _, c := range m.all() {
		if c.present() {
			refs = append(refs, c.ref(env))
		}
	}
	return refs
}

// present leaves out a stack on a cluster that its name and target no longer mean.
func (c *controller) present() bool {
	header := c.header()
	return !header.Down && (header.Bound || !c.can.SharedState)
}

func (c *controller) ref(env proc.Env) Ref {
	header := c.header()
	ref := Ref{Name: header.Name, ID: c.id, Connection: header.Connection, Env: env}
	if at := c.reached.Load(); at != nil {
		if ref.Cluster = new(at.Cluster); !at.env.IsRemnant() {
			ref.Env = at.env
		} else {
			c.reached.CompareAndSwap(at, &access{at.Cluster, fallbackEnv(env, at.env)})
		}
	}
	return ref
}
