package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"tutti/internal/core"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
	"tutti/internal/target"
)

const targetVariable = "TUTTI_TARGET"

// annotationReads marks a command that changes nothing, and so may go to a cluster without being told to.
const annotationReads = "reads"

func reading(commands ...*cobra.Command) []*cobra.Command {
	for _, command := range commands {
		if command.Annotations == nil {
			command.Annotations = map[string]string{}
		}
		command.Annotations[annotationReads] = ""
	}
	return commands
}

func (a *app) goToCluster(ctx context.Context, at *place, name string, settings *stack.Target) error {
	caller, err := a.caller()
	if err != nil {
		return err
	}
	return caller.GoToCluster(ctx, &at.ref, name, settings)
}

func describePlace(name string, cluster *target.Cluster) string {
	if cluster.Type() == stack.GitOps {
		return name + " through " + cluster.Route.Repo + " and Flux, in " + cluster.String()
	}
	return name + " on Kubernetes, in " + cluster.String()
}

// whereIs describes the cluster or data centre of a stack that is not on this machine.
func whereIs(ref core.Ref) string {
	if at := ref.Triton(); at != nil {
		return describeAccount(at)
	}
	return ref.Cluster.String()
}

func describeAccount(at *target.DataCentre) string {
	return "the account " + at.Account + " at " + at.URL
}

// notePlace says where a stack is, unless that is this machine.
func (a *app) notePlace(ref core.Ref) {
	if ref.Cluster != nil {
		a.noteOnce(describePlace(ref.Name, ref.Cluster))
	} else if ref.Triton() != nil {
		a.noteOnce(ref.Name + " on Triton, in " + whereIs(ref))
	}
}

// followToTriton does for a data centre what findCluster does for a cluster without --target.
func (a *app) followToTriton(at *place, places core.Places) {
	switch {
	case places.Local:
	case len(places.Triton) == 1 && (a.reads || !at.hasFile):
		if a.reader().GoBackToTriton(&at.ref, places.Triton[0]); a.reads {
			a.notePlace(at.ref)
		}
	default:
		for _, connection := range places.Triton {
			a.noteOnce(fmt.Sprintf("this is about this machine; for %s on Triton, pass --target %s", at.ref.Name, connection.Triton.Target))
		}
	}
}

// findCluster points a place at a cluster if the command means one. Without --target, only a stack that has never
// run on this machine is followed there, and then not by a command that would change it from the project's folder,
// where `tutti down -v` is a habit.
func (a *app) findCluster(ctx context.Context, at *place) error {
	name := a.globals.target
	if name == "" {
		places, err := at.Places(ctx, at.ref.Name)
		if err == nil && len(places.Clusters) == 0 {
			a.followToTriton(at, places)
		}
		if err != nil || len(places.Clusters) == 0 {
			return err
		}
		if name = places.Clusters[0].Target; places.Local || len(places.Clusters)+len(places.Triton) > 1 || at.hasFile && !a.reads {
			for _, cluster := range places.Clusters {
				if !places.Local {
					a.noteOnce(fmt.Sprintf("this is about this machine; for %s on its cluster, pass --target %s", at.ref.Name, cluster.Target))
				}
			}
			return nil
		}
		if err := a.goToCluster(ctx, at, name, nil); err != nil || !a.reads {
			return err
		}
		a.noteOnce(describePlace(at.ref.Name, at.ref.Cluster))
		return nil
	}
	if name == string(stack.Local) {
		return nil
	}
	if settings, err := a.usersTarget(ctx, name); err != nil || stack.Value(settings).Type == stack.Local {
		return err
	} else if settings != nil {
		at.hasFile, at.profiles = false, nil
		return a.goToCluster(ctx, at, name, settings)
	}
	if !at.hasFile {
		return a.goToCluster(ctx, at, name, nil)
	}
	loaded, err := composefile.Load(ctx, a.fileOptions(), composefile.Selection{AllProfiles: true})
	var settings stack.Target
	if err == nil {
		settings, err = a.reader().Settings(loaded)
	}
	switch {
	case err != nil && a.goToCluster(ctx, at, name, nil) == nil && a.isBound(ctx, at):
		a.console.warn("the file does not tell where the target " + name + " is, so this uses " + whereIs(at.ref))
		return nil
	case err != nil || settings.Type == stack.Local:
		return err
	}
	at.ref.Defined = loaded.List("services")
	return a.goToCluster(ctx, at, name, &settings)
}

func (a *app) isBound(ctx context.Context, at *place) bool {
	places, _ := at.Places(ctx, at.ref.Name) // without them, the file's own fault is reported
	if at.ref.Cluster == nil {
		return slices.ContainsFunc(places.Triton, func(c target.Connection) bool { return c.Place() == at.ref.Connection.Place() })
	}
	return slices.ContainsFunc(places.Clusters, func(c target.Cluster) bool { return c.Target == at.ref.Cluster.Target })
}

// usersTarget returns the target that the user's own file has for a stack that is named with -p, or nil. A project
// at hand that defines the name comes first.
func (a *app) usersTarget(ctx context.Context, name string) (*stack.Target, error) {
	if a.globals.file.Name == "" {
		return nil, nil
	}
	options := a.fileOptions()
	settings, err := composefile.FileTarget(ctx, a.home.Targets(), options.Environ, name)
	if settings == nil {
		return nil, err
	}
	if own, _ := composefile.ProjectTarget(ctx, options, name); own != nil { // its load reports a fault
		return nil, nil
	}
	return settings, err
}
