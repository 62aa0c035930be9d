package engine

import (
	"tutti/internal/proc"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// ErrNoStack means that no stored stack has the name or id.
var ErrNoStack = stack.Invalidf("there is no such stack")

// Locate finds a stored stack for a caller who has no file: the one with that id, or else the only one of that name
// that is up. env stands in for a command's, if no command has brought its own.
func (e *Engine) Locate(nameOrID string, env proc.Env) (Ref, error) {
	var named []*runner
	var ids []string
	for _, r := range e.all() {
		switch {
		case !r.isStored():
		case r.id == nameOrID:
			return r.ref(env), nil
		case r.snapshot().Name == nameOrID && r.present():
			named, ids = append(named, r), append(ids, r.id)
		}
	}
	switch len(named) {
	case 0:
		return Ref{}, ErrNoStack
	case 1:
		return named[0].ref(env), nil
	}
	return Ref{}, stack.Invalidf("several stacks are named %s; use one of their ids: %s", nameOrID, text.List(ids))
}

// Present finds every stack that is up.
func (e *Engine) Present(env proc.Env) (refs []Ref) {
	for _, r := range e.all() {
		if r.present() {
			refs = append(refs, r.ref(env))
		}
	}
	return refs
}

// present leaves out a stack on a cluster that its name and target no longer mean.
func (r *runner) present() bool {
	header := r.snapshot()
	return !header.Down && (header.Bound || !r.onCluster())
}

func (r *runner) ref(env proc.Env) Ref {
	header := r.snapshot()
	ref := Ref{Name: header.Name, ID: r.id, Connection: header.Connection, Env: env}
	if at := r.reached.Load(); at != nil {
		if ref.Cluster = new(at.Cluster); len(at.env) > len(at.env.Storable()) {
			ref.Env = at.env
		} else {
			r.reached.CompareAndSwap(at, &access{at.Cluster, fallbackEnv(env, at.env)})
		}
	}
	return ref
}

// IDOf returns the id that a command's stack has, or will have.
func (e *Engine) IDOf(ref Ref) string { return e.runner(ref).id }
