package intent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"tutti/internal/core"
	"tutti/internal/source/catalog"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// InstallOptions say which app to install, and how to ask the user for what is lacking.
type InstallOptions struct {
	// App is NAME or CATALOG/NAME. Name is the instance's, by default the app's.
	App, Name string
	// Answers are laid over the instance's earlier ones.
	Answers map[string]string
	// Request holds the flags that the core takes as they are.
	Request core.Request
	// Yes gives the consent that Agree would ask for. The rest is the result's to Approve.
	Yes bool

	// Ask fixes some of the answers, and is called until all are valid. Without it, the invalid ones are the error.
	Ask func(ctx context.Context, app *catalog.App, invalid *catalog.InputsError, answers map[string]string) error
	// Agree asks for the consent that cannot wait for the result: to go to a target that the app itself defines.
	// Without it or Yes, the error is a *ConsentError.
	Agree func(context.Context, Consent) error
	// Then plans or submits the result. If it fails because another install has crossed this one, it is called
	// once more, with a result that starts from that one's answers.
	Then func(*Wanted) error
}

// ConsentError says that an install cannot even be planned without the user's consent.
type ConsentError struct{ Consent }

func (e *ConsentError) Error() string {
	return text.Escape(fmt.Sprintf("the app %s needs consent: %s", e.App, e.Privileges[0]))
}

func (e *ConsentError) Unwrap() error { return &stack.InputError{Message: e.Error()} }

// installation is one call of Install. It has its own copy of the caller, since it settles the target.
type installation struct {
	Caller
	InstallOptions
}

// Install makes the request that installs an app, or updates its instance. It changes nothing.
func (c *Caller) Install(ctx context.Context, options InstallOptions) (*Wanted, error) {
	in := &installation{*c, options}
	in.Name, in.Answers = cmp.Or(in.Name, composefile.InstanceName(in.App)), map[string]string{}
	maps.Copy(in.Answers, options.Answers)
	noted := map[string]bool{}
	in.Note = func(message string) { // the cluster is looked for both before and after the app is loaded
		if !noted[message] {
			noted[message] = true
			c.note(message)
		}
	}
	if err := catalog.CheckName(in.Name); err != nil {
		return nil, err
	}
	ref, instance, err := in.locate(ctx)
	if err != nil {
		return nil, err
	}
	for again := true; ; again = false {
		if instance.Installation, err = c.Daemon.Installation(ctx, ref); err != nil {
			return nil, err
		}
		wanted, err := in.prepare(ctx, instance)
		if err == nil && in.Then != nil {
			err = in.Then(wanted)
		}
		if err == nil {
			return wanted, nil
		}
		if !again || !c.crossed(ctx, ref, instance) {
			return nil, err
		}
	}
}

// crossed reports whether another install has changed an instance's answers since they were read.
func (c *Caller) crossed(ctx context.Context, ref core.Ref, instance catalog.Instance) bool {
	now, err := c.Daemon.Installation(ctx, ref)
	return err == nil && now.App.Fingerprint() != instance.App.Fingerprint()
}

// locate finds the target: the one that is named, or else the one that the instance is on.
func (in *installation) locate(ctx context.Context) (core.Ref, catalog.Instance, error) {
	ref, instance := in.refNamed(in.Name), catalog.Instance{Name: in.Name}
	bound, err := in.boundCluster(ctx, ref)
	if err != nil {
		return ref, instance, err
	}
	name := cmp.Or(in.Target, stack.Value(bound).Target)
	settings, err := in.library().Target(ctx, in.project(), name)
	if settings == nil && err == nil {
		settings, err = in.ownTarget(ctx, name)
	}
	if err != nil {
		return ref, instance, err
	}
	if project := in.project(); settings.Type.HasGateway() && project != nil {
		if own, _ := composefile.ProjectTarget(ctx, *project, name); own != nil { // its names are that project's own
			settings.Expose = nil
		}
	}
	if settings.Type == stack.Triton {
		return ref, instance, stack.Invalidf("an app cannot be installed on Triton; choose this machine, a server or a cluster")
	}
	if in.Target == "" && bound != nil && cmp.Or(settings.Namespace, in.Name) != bound.Namespace {
		return ref, instance, stack.Invalidf("%s is in %s, but here the target %s means another; go to the folder that defines it, or pass --target", in.Name, bound, name)
	}
	if instance.Target, in.Target = *settings, name; settings.Type != stack.Local {
		err = in.goToCluster(ctx, &ref, name, settings)
	}
	return ref, instance, err
}

func (in *installation) ownTarget(ctx context.Context, name string) (*stack.Target, error) {
	app, err := in.library().Find(ctx, in.App)
	if err != nil {
		return nil, err
	}
	settings, privilege, err := app.OwnTarget(ctx, name, in.Answers)
	switch consent := (Consent{app.FullName(), []stack.Privilege{privilege}}); {
	case settings == nil:
		return nil, cmp.Or(err, in.library().UnknownTarget(name))
	case in.Agree != nil:
		return settings, in.Agree(ctx, consent)
	case in.Yes:
		return settings, nil
	default:
		return nil, &ConsentError{consent}
	}
}

func (in *installation) prepare(ctx context.Context, instance catalog.Instance) (*Wanted, error) {
	app, err := in.library().Choose(ctx, in.App, instance)
	if err != nil {
		return nil, err
	}
	if app.Kept {
		in.note(fmt.Sprintf("no catalog has %s any more, so %s stays with its own copy", app.FullName(), in.Name))
	}
	setup, err := in.configure(ctx, app, instance)
	if err != nil {
		return nil, err
	}
	wanted, err := in.want(ctx, setup.Options, UpOptions{Request: in.Request})
	if err != nil {
		return nil, setup.Hide(err)
	}
	wanted.setup, wanted.Reinstall = setup, instance.App != nil
	// An install's ports give way, and it ends up as the app now is.
	request := &wanted.Request
	request.AutoPorts, request.Plan.RemoveOrphans, request.Build = true, true, setup.Rebuilds(request.Stack)
	// The passwords and ports are chosen anew at each reading, so they are no part of the essence.
	made := request.Stack.App
	wanted.essence = []any{made.FullName(), made.Digest, made.Basis, made.Answers, in.Answers}
	return wanted, nil
}

func (in *installation) configure(ctx context.Context, app *catalog.App, instance catalog.Instance) (*catalog.Setup, error) {
	for {
		setup, err := app.Configure(instance, in.Answers)
		invalid, ok := errors.AsType[*catalog.InputsError](err)
		if !ok || in.Ask == nil {
			return setup, err
		}
		if err := in.Ask(ctx, app, invalid, in.Answers); err != nil {
			return nil, err
		}
	}
}
