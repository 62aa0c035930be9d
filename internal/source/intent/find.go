package intent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"tutti/internal/core"
	"tutti/internal/host/proc"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// Place is a stack as a caller has found it.
type Place struct {
	Ref core.Ref
	// File is the project at hand, or nil.
	File *stack.Project

	// dir is the folder that the name was taken from; empty if the user named the stack.
	dir string
	// profiles are the active ones, where there is a file.
	profiles *[]string
	// fileEnv holds the variables that .env adds.
	fileEnv proc.Env
	// server is set for a stack on one.
	server *Server
	// findCheckout is called only by the commands that need its answer, since it runs git.
	findCheckout func() *stack.Checkout
}

// OnStack finds the stack at hand by its name alone, which is much cheaper than to load the file, and calls do with it.
// If that fails for want of something that only the whole file tells, do is called once more. readOnly is set if do
// changes nothing.
func (c *Caller) OnStack(ctx context.Context, readOnly bool, do func(Place) error) error {
	at, err := c.identify(ctx)
	if err != nil {
		return err
	}
	if c.Target == "" {
		err = c.followStack(ctx, &at, readOnly)
	} else if c.Target != string(stack.Local) && c.Server == nil {
		err = c.findTarget(ctx, &at)
	}
	if err != nil {
		return err
	} else if at.Ref.Cluster != nil || at.Ref.Location().Triton != nil {
		return do(at)
	}
	if at.Ref.Connection, err = c.Connection(); err == nil {
		err = do(at)
	} else {
		at.Ref.Connection = nil
	}
	// Only the whole file tells whether an engine that cannot be had is needed at all, and which services there are.
	_, unreachable := errors.AsType[*stack.UnreachableError](err)
	_, unknown := errors.AsType[*core.UnknownServiceError](err)
	if unreachable = unreachable || at.Ref.Connection == nil; at.File == nil || !unreachable && !unknown {
		return err
	}
	loaded, loadErr := composefile.Load(ctx, c.File(), composefile.Selection{AllProfiles: true})
	if loadErr != nil || unreachable && loaded.NeedsEngine() {
		return err
	}
	at.Ref.HostOnly, at.Ref.Defined = !loaded.NeedsEngine(), loaded.List("services")
	return do(at)
}

// identify names the stack. Where the file cannot be read now, that is the one stack that was started from it.
func (c *Caller) identify(ctx context.Context) (Place, error) {
	file := c.File()
	identity, err := composefile.Identify(file)
	at := Place{Ref: core.Ref{Name: identity.Name}, fileEnv: c.addedVariables(identity.Env), server: c.Server}
	// A name from a variable, as in the .env of two clones, says no more about the stack than a folder's does.
	if file.Name == "" {
		at.dir = identity.Dir
	}
	if len(identity.Files) > 0 {
		profiles := cmp.Or(strings.Join(file.Profiles, ","), identity.Env["COMPOSE_PROFILES"])
		at.File, at.profiles = &identity.Project, new(strings.Fields(strings.ReplaceAll(profiles, ",", " ")))
	}
	if c.Server != nil && at.dir != "" && at.File != nil {
		at.findCheckout = sync.OnceValue(func() *stack.Checkout { return c.checkoutAtHand(ctx, identity.Project) })
	}
	if err == nil || identity.Dir == "" {
		return at, err
	}
	stacks, _ := c.Daemon.List(ctx, nil) // without them, the file's own error is reported
	stacks = slices.DeleteFunc(stacks, func(s core.Summary) bool { return s.Dir != identity.Dir || !slices.Equal(s.Files, identity.Files) })
	if len(stacks) != 1 {
		return at, err
	}
	at.Ref.Name = stacks[0].Name
	c.warn("the file has an error, so this uses the stack " + at.Ref.Name + " that was started from it")
	return at, nil
}

// followStack is for a caller who has named no target. Only a stack that has never run on this machine is followed
// elsewhere, and then not for a change from the project's folder, where `tutti down -v` is a habit.
func (c *Caller) followStack(ctx context.Context, at *Place, readOnly bool) error {
	places, err := c.Daemon.Places(ctx, at.Ref.Name)
	switch {
	case err != nil || places.Local:
		return err
	case len(places.Clusters)+len(places.Triton) != 1 || at.File != nil && !readOnly:
		for _, cluster := range places.Clusters {
			c.note(fmt.Sprintf("this is about this machine; for %s on its cluster, pass --target %s", at.Ref.Name, cluster.Target))
		}
		for _, connection := range places.Triton {
			c.note(fmt.Sprintf("this is about this machine; for %s on Triton, pass --target %s", at.Ref.Name, connection.Triton.Target))
		}
		return nil
	case len(places.Triton) == 1:
		c.goBackToTriton(&at.Ref, places.Triton[0])
	default:
		err = c.goToCluster(ctx, &at.Ref, places.Clusters[0].Target, nil)
	}
	if err == nil && readOnly { // a change says where it goes by itself
		c.note(Where(at.Ref))
	}
	return err
}

// findTarget looks for the caller's target in their own file of targets, in the project, and last where the stack is bound.
func (c *Caller) findTarget(ctx context.Context, at *Place) error {
	if settings, err := c.usersTarget(ctx); err != nil || stack.Value(settings).Type == stack.Local {
		return err
	} else if settings != nil || at.File == nil {
		at.File, at.profiles = nil, nil
		return c.goToCluster(ctx, &at.Ref, c.Target, settings)
	}
	loaded, err := composefile.Load(ctx, c.File(), composefile.Selection{AllProfiles: true})
	var settings stack.Target
	if err == nil {
		settings, err = c.settings(loaded)
	}
	switch {
	case err != nil && c.goToCluster(ctx, &at.Ref, c.Target, nil) == nil && c.isBound(ctx, at.Ref):
		c.warn("the file does not tell where the target " + c.Target + " is, so this uses " + address(at.Ref))
		return nil
	case err != nil || settings.Type == stack.Local:
		return err
	}
	at.Ref.Defined = loaded.List("services")
	return c.goToCluster(ctx, &at.Ref, c.Target, &settings)
}

func (c *Caller) isBound(ctx context.Context, ref core.Ref) bool {
	places, _ := c.Daemon.Places(ctx, ref.Name) // without them, the file's own error is reported
	if ref.Cluster == nil {
		return slices.ContainsFunc(places.Triton, func(at target.Connection) bool { return at.Place() == ref.Connection.Place() })
	}
	return slices.ContainsFunc(places.Clusters, func(at target.Cluster) bool { return at.Target == ref.Cluster.Target })
}

// usersTarget returns the target that the user's own file has for a stack that is named with -p, or nil. A project
// at hand that defines the name comes first.
func (c *Caller) usersTarget(ctx context.Context) (*stack.Target, error) {
	file := c.File()
	if file.Name == "" {
		return nil, nil
	}
	settings, err := composefile.FileTarget(ctx, c.Home.Targets(), c.Env, c.Target)
	if settings == nil {
		return nil, err
	}
	if own, _ := composefile.ProjectTarget(ctx, file, c.Target); own != nil { // its load reports an error
		return nil, nil
	}
	return settings, err
}
