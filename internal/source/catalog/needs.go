package catalog

import (
	"context"
	"errors"
	"fmt"

	"tutti/internal/source/catalog/appfiles"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// Finder returns what finds the apps that one project needs, on this machine. It answers for each instance once,
// so that its generated secrets are the same however often it is loaded.
func (l *Library) Finder(look func(ctx context.Context, name string) (appfiles.Installation, error)) composefile.AppFinder {
	setups := map[string]*Setup{}
	var find composefile.AppFinder
	find = func(ctx context.Context, need composefile.AppNeed) (composefile.Options, error) {
		if setups[need.Stack] == nil {
			setup, err := l.setUpNeed(ctx, need, look)
			if err != nil {
				return composefile.Options{}, err
			}
			setup.Options.Apps, setups[need.Stack] = find, setup
		}
		setup := setups[need.Stack]
		return setup.Options, Instance{Name: need.Stack, Installation: appfiles.Installation{App: &setup.app}}.accepts(need.App)
	}
	return find
}

// setUpNeed leaves an instance that exists with the version that it has. Only `install` updates one.
func (l *Library) setUpNeed(ctx context.Context, need composefile.AppNeed, look func(context.Context, string) (appfiles.Installation, error)) (_ *Setup, err error) {
	instance := Instance{Name: need.Stack}
	if err := CheckName(instance.Name); err != nil {
		return nil, err
	}
	if instance.Installation, err = look(ctx, need.Stack); err != nil {
		return nil, err
	}
	if err := instance.accepts(need.App); err != nil {
		return nil, err
	}
	app, err := l.ownCopy(ctx, instance)
	if app == nil {
		app, err = l.Find(ctx, need.App)
	}
	if _, unknown := errors.AsType[*UnknownAppError](err); unknown {
		return nil, stack.Invalidf("there is no such folder here, and %v", err)
	} else if err != nil {
		return nil, err
	}
	setup, err := app.Configure(instance, need.Inputs)
	if _, invalid := errors.AsType[*InputsError](err); invalid {
		err = stack.Invalidf("%v; give them under `inputs`, or run `tutti install %s --name %s` first", err, text.Escape(need.App), need.Stack)
	}
	if err == nil && need.By != "" && instance.App != nil {
		setup.imposed = imposedBy(need.By, instance.App.Values(), setup.app.Values())
	}
	return setup, err
}

// imposedBy lists the answers of an instance that another app would change. They may be its passwords, or steer what
// it has consent for.
func imposedBy(other string, before, after map[string]string) (imposed []stack.Privilege) {
	for _, change := range stack.DiffFields(before, after) {
		imposed = append(imposed, stack.Privilege{What: fmt.Sprintf("it is installed already, and %s changes its answer to %s", other, change.Field)})
	}
	return imposed
}
