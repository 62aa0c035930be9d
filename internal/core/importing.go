package core

import (
	"context"
	"maps"
	"os"

	"tutti/internal/core/store"
	"tutti/internal/plan"
	"tutti/internal/stack"
)

// checkImport makes sure that there is a project to take in, and that it is not tutti's already.
func (c *controller) checkImport(context.Context, *Request) error {
	header := c.header()
	if !header.Down && !header.Imported {
		return stack.Invalidf("tutti already manages the stack %s", header.Name)
	}
	if len(stack.Replicas(c.view.All())) == 0 {
		return stack.Invalidf("there is no Compose project named %s on this engine; `tutti ls -a` lists the ones there are", header.Name)
	}
	return nil
}

// desireImport takes what a project's containers say of themselves. It changes none of them.
func (op *operation) desireImport(ctx context.Context) (desired, error) {
	if err := op.stack.checkImport(ctx, &op.request); err != nil {
		return desired{}, err
	}
	// A folder that is gone owns nothing, so the stack may then be run from wherever its file is saved.
	project, origin := stack.Project{Name: op.stack.header().Name}, op.stack.view.All()[0].Origin
	if _, err := os.Stat(origin.Dir); err == nil {
		project.Dir, project.Files = origin.Dir, origin.Files
	}
	described, notices, err := op.stack.describe(ctx, project)
	if err != nil {
		return desired{}, err
	}
	op.journal.Notice(notices...)
	return desired{Desired: plan.Desired{Goal: plan.GoalImport, Wanted: &stack.Stack{Project: project, Services: described.Services}}}, nil
}

// storeImport stores the described stack as a revision.
func (op *operation) storeImport(described *stack.Stack) error {
	return op.writeIntent(func(w *writer) {
		w.changeHeader(func(header *store.Stack) {
			header.Project, header.Connection, header.Defined, header.Down, header.Imported = described.Project, op.request.Connection, described.Names(), false, true
		})
		for name := range op.stack.allRecords() {
			w.putRecord(name, stack.Record{})
		}
		// With no digest, any instance counts as the service's; the first `up` compares them.
		for name, spec := range described.Services {
			w.putRecord(name, stack.Record{Spec: spec})
		}
		w.addImported(op.id, described.Services)
	})
}

func (op *operation) runImport(ctx context.Context, p *planned) error {
	if err := op.execute(ctx, p); err != nil {
		return err
	}
	number := latest(op.stack.allRevisions()).Number
	op.journal.Change(func(state *stack.Operation) { state.Revision = number })
	op.pinImages(ctx)
	return nil
}

// Imported returns the definition of a stack that was imported, and so has no file.
func (m *Manager) Imported(ref Ref) (*stack.Stack, error) {
	c, release := m.acquire(ref)
	defer release()
	header := c.header()
	if !header.Imported {
		return nil, stack.Invalidf("the stack %s was not imported", ref.Name)
	}
	if err := c.open(nil); err != nil {
		return nil, err
	}
	specs, err := c.revisionSpecs(latest(c.allRevisions()).Number)
	return &stack.Stack{Project: header.Project, Services: maps.Clone(specs)}, err
}
