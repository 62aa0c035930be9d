package core

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"tutti/internal/core/store"
	"tutti/internal/host/home"
	"tutti/internal/host/proc"
	"tutti/internal/plan"
	"tutti/internal/source/catalog/appfiles"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

// Installation asks the stack's target, which on a cluster knows what others have installed.
func (m *Manager) Installation(ctx context.Context, ref Ref) (appfiles.Installation, error) {
	c, release := m.acquire(ref)
	defer release()
	if c.can.SharedState {
		if err := c.observe(ctx, nil); err != nil {
			return appfiles.Installation{}, err
		}
	}
	header := c.header()
	if applier := c.applier(); applier != nil && header.App == nil { // the cluster may have been made anew
		var err error
		if header.App, err = applier.Installed(ctx); err != nil {
			return appfiles.Installation{}, err
		}
	}
	found := appfiles.Installation{App: header.App, Folder: c.appFolder(), Exists: !header.Down || header.HasData, Down: header.Down}
	if found.App != nil || found.Exists {
		return found, nil
	}
	// An app of host processes needs no engine, and its removal then asks none. Any other is refused later.
	err := c.look(ctx, ref.Connection, nil)
	if err == nil {
		found.Exists, err = c.isOccupied(ctx)
	}
	if isUnreachable(err) && !c.can.SharedState {
		err = nil
	}
	return found, err
}

// isOccupied reports whether anything has instances or data under the name of a stack that is down, whoever made them.
func (c *controller) isOccupied(ctx context.Context) (bool, error) {
	if len(c.presentServices()) > 0 || slices.ContainsFunc(c.allProvisions(), provision.hasDataElsewhere) {
		return true, nil
	}
	rest, err := target.PlanTeardown(ctx, c.target, nil, &target.TeardownOptions{})
	return rest.Left.HasData(), err
}

// checkVacant keeps a first install from writing into a volume that is there already, whatever its labels.
func (c *controller) checkVacant(wanted *stack.Stack, found plan.Observation) error {
	if wanted.App == nil || c.header().App != nil {
		return nil
	}
	for _, service := range wanted.Names() {
		for _, name := range slices.Sorted(maps.Values(wanted.Services[service].OwnVolumes())) {
			if _, exists := found.Volumes[name]; exists {
				return stack.Invalidf("the volume %s exists, and was not made for this app; give the instance another name", name)
			}
		}
	}
	return nil
}

func (c *controller) appFolder() appfiles.Folder { return appfiles.Folder(c.manager.home.App(c.id)) }

// runsApp is false once a file has taken over the name of an app, which on this machine needs --yes.
func (c *controller) runsApp() bool {
	header := c.header()
	return header.App != nil && (c.can.SharedState || home.SameFolder(header.Dir, c.appFolder().Work()))
}

// checkConsent refuses a request with an app whose privileges have not been agreed to.
func checkConsent(request Request) error {
	for _, wanted := range request.Stacks() {
		if app := wanted.App; app != nil && len(app.Unapproved) > 0 {
			return stack.Invalidf("the app %s needs consent: %s", app.FullName(), text.Escape(app.Unapproved[0].String()))
		}
	}
	return nil
}

// checkAnswers keeps two installs that cross from replacing each other's generated passwords.
func (c *controller) checkAnswers(request Request) error {
	app, stored := stack.Value(request.Stack).App, c.header().App.Fingerprint()
	if app == nil || stored == "" || stored == app.Basis || stored == app.Fingerprint() {
		return nil
	}
	return stack.Invalidf("another command has just changed the answers of %s; run this one again", request.Stack.Name)
}

// fetchApp gives the instance its own copy of the app's files.
func (op *operation) fetchApp(app *stack.App) error {
	if app == nil || op.dryRun {
		return nil
	}
	t := op.journal.Add(stack.Task{Name: "app " + app.Name})
	t.Progress(fetching(app))
	if err := t.Settle(op.stack.appFolder().Fetch(app.Source, app.Digest, !op.stack.can.SharedState, t.Progress), "fetched"); err != nil {
		return fmt.Errorf("the app %s cannot be fetched: %w", app.FullName(), op.stack.manager.home.Explain(err))
	}
	return nil
}

func fetching(app *stack.App) string {
	return fmt.Sprintf("fetching %s from the catalog %s", app.Name, app.Catalog)
}

func (w *writer) noteAnswers(added stack.Revision) {
	if app := w.header.App; app != nil {
		w.changeHeader(func(header *store.Stack) { header.App = app.AtRevision(added, w.revisions) })
	}
}

// dropApp forgets an instance's answers, once all the data that they may be the keys to is gone.
func (op *operation) dropApp() error {
	if header := op.stack.header(); header.App == nil || !header.Down || header.HasData || !op.dropsData() || !op.lists(plan.App, header.App.Name) {
		return nil
	}
	if err := op.stack.appFolder().Remove(); err != nil {
		return err
	}
	op.journal.Add(stack.Task{Name: "files and answers"}).End(stack.OutcomeSucceeded, "removed")
	// Its revisions go too: they hold its secrets, and would not fit the data of the next instance of its name.
	return op.stack.write(func(w *writer) {
		w.changeHeader(func(header *store.Stack) { header.App, header.DownAt, header.Uninstalled = nil, 0, true })
		w.ReplaceRevisions(op.stack.id, nil, nil)
		w.revisions = nil
	})
}

// buildEnv is what a needed stack adds to the docker program's environment. An app adds only its builds' secrets.
func (n Need) buildEnv() (env proc.Env) {
	if n.Stack.App == nil {
		return n.FileEnv
	}
	for _, name := range n.Stack.Names() {
		for _, key := range slices.Sorted(maps.Keys(n.Stack.Services[name].BuildSecrets)) {
			if variable := n.Stack.Services[name].BuildSecrets[key].Environment; variable != "" {
				env = env.With(variable + "=" + n.FileEnv.Get(variable))
			}
		}
	}
	return env
}

// inheritable is as much of the user's environment as the stack's host processes and providers get.
func (c *controller) inheritable(request Request, env proc.Env) proc.Env {
	if stack.Value(request.Stack).App != nil || c.header().App != nil {
		return env.Storable()
	}
	return env
}
