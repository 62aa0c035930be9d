package core

import (
	"slices"

	"tutti/internal/core/store"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// tritonRunner finds a stack by its data centre and account, whatever the user calls them. It needs e.mu.
func (e *Engine) tritonRunner(ref Ref) *runner {
	id := ref.Name + "@" + stack.DigestOf([]string{string(stack.Triton), ref.Connection.Place()})[2:14]
	if e.runners[id] == nil {
		header := store.Stack{ID: id, Project: stack.Project{Name: ref.Name}, Target: string(stack.Triton), Connection: ref.Connection, Down: true}
		e.runners[id] = newRunner(e, header, false)
	}
	return e.runners[id]
}

func (r *runner) onTriton() bool { return r.snapshot().Target == string(stack.Triton) }

// lacksChecks reports whether the target may leave a service without its check. The plan has then said so, and
// those that wait for it to be healthy make do with its running.
func (r *runner) lacksChecks() bool { return r.onCluster() || r.onTriton() }

// sameDataCentre returns a command's connection if it leads to this stack, since its keys are the latest.
func (r *runner) sameDataCentre(connection *target.Connection) *target.Connection {
	if connection == nil || connection.Triton == nil || connection.Place() != r.engineHost() {
		return nil
	}
	return connection
}

// typeFor returns the type of the target that a connection leads to. It may be nil.
func (e *Engine) typeFor(connection *target.Connection) target.Type {
	if connection != nil && connection.Triton != nil {
		return e.typeNamed(stack.Triton)
	}
	return e.targets
}

func (e *Engine) typeNamed(name stack.TargetType) target.Type {
	return e.clusters[slices.IndexFunc(e.clusters, func(t target.Type) bool { return t.Name == string(name) })]
}
