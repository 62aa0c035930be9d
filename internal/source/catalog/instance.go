package catalog

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"tutti/internal/source/catalog/appfiles"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// Instance is a stack's name on a target, with what is installed there.
type Instance struct {
	Name   string
	Target stack.Target
	appfiles.Installation
}

// away is false on a server too, whose own tutti keeps the instance's files.
func (i Instance) away() bool { return i.Target.Type != "" && !i.Target.Type.HasGateway() }

// nowhere stands in for an instance where an app is only looked at.
func nowhere(source string) appfiles.Installation {
	return appfiles.Installation{Folder: appfiles.Folder(source + "#"), Down: true}
}

// NameError says that an instance cannot have the name.
type NameError struct{ stack.InputError }

func (e *NameError) Unwrap() error { return &e.InputError }

func badName(format string, args ...any) error {
	return &NameError{stack.InputError{Message: fmt.Sprintf(format, args...)}}
}

// CheckName refuses what cannot name an instance.
func CheckName(name string) error {
	if !isName(name) {
		return badName("%q cannot name an instance; use lowercase letters, digits, - and _, and start with a letter or digit", text.Escape(name))
	}
	return nil
}

// Choose finds the app to install as an instance. One that exists stays with its catalog, and with its own copy of
// the app if that catalog no longer has it.
func (l *Library) Choose(ctx context.Context, fullName string, instance Instance) (*App, error) {
	if err := instance.accepts(fullName); err != nil {
		return nil, err
	}
	installed := instance.App
	if within, _ := splitName(fullName); installed == nil || within != "" && within != installed.Catalog {
		return l.Find(ctx, fullName)
	}
	if catalogs, err := l.only(installed.Catalog); err == nil {
		entries, _ := l.entries(catalogs[0]) // a catalog that is gone has none
		if i := slices.IndexFunc(entries, func(e entry) bool { return e.name == installed.Name }); i >= 0 {
			return l.readApp(ctx, entries[i])
		}
	}
	if app, err := l.ownCopy(ctx, instance); app != nil {
		return app, err
	}
	return l.Find(ctx, fullName)
}

func (i Instance) accepts(fullName string) error {
	switch _, name := splitName(fullName); {
	case i.App == nil && i.Exists:
		return badName("there is a stack named %s that was not installed from a catalog; give the instance another name", i.Name)
	case i.App != nil && i.App.Name != name:
		return badName("%s is an instance of %s; give this one another name, or run `tutti uninstall -v %[1]s`, which deletes its data", i.Name, text.Escape(i.App.FullName()))
	}
	return nil
}

// ownCopy returns nil if the instance was installed from another machine.
func (l *Library) ownCopy(ctx context.Context, i Instance) (*App, error) {
	source, err := filepath.EvalSymlinks(i.Folder.Source())
	if err != nil || i.App == nil {
		return nil, nil
	}
	app, err := l.readApp(ctx, entry{name: i.App.Name, catalog: Catalog{Name: i.App.Catalog, Source: i.App.Origin}, source: source})
	app.Kept = true
	return app, err
}
