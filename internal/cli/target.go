package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"tutti/internal/composefile"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube"
	"tutti/internal/target/kube/manifest"
	"tutti/internal/text"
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

// loadForTarget is load for the target that the user has chosen.
func (a *app) loadForTarget(ctx context.Context, selection composefile.Selection) (*project, error) {
	loaded, err := a.read(ctx, selection)
	if err != nil {
		return nil, err
	}
	settings, err := a.settingsIn(loaded)
	switch {
	case err != nil:
		return nil, err
	case settings.Type == stack.Local:
		return a.forThisMachine(loaded)
	}
	p, in, err := a.forCluster(ctx, loaded, settings)
	if err == nil {
		p.stack = in.Packed(in.Copies)
	}
	return p, err
}

func (a *app) settingsIn(loaded *composefile.Loaded) (stack.Target, error) {
	if a.globals.target == "" {
		return stack.Target{Type: stack.Local}, nil
	}
	settings, err := loaded.Target(a.globals.target)
	if err == nil && settings.Type == stack.Local && a.globals.kubeContext != "" {
		err = errKubeContext
	}
	return settings, err
}

var errKubeContext = stack.Invalidf("--kube-context is for a cluster; choose one with --target, as in --target kubernetes")

// forCluster reads all that a translation needs.
func (a *app) forCluster(ctx context.Context, loaded *composefile.Loaded, settings stack.Target) (_ *project, in manifest.Input, err error) {
	var notices []stack.Notice
	if in.Deployable, notices, err = loaded.Deployable(ctx, settings); err != nil {
		return nil, in, err
	}
	in.Copies = composefile.ReadCopies(manifest.Sources(in.Stack), manifest.MaxData)
	p := &project{Loaded: loaded, stack: in.Stack}
	return p, in, a.reportNotices(p, notices)
}

// providersForCluster returns the declared providers' resources with what they depend on, or nil if the file has
// none, or cannot be read for the target.
func (a *app) providersForCluster(ctx context.Context, whole *composefile.Loaded) *stack.Stack {
	var names []string
	for name, resource := range whole.Resources() {
		if stack.Value(resource.Provider).Kind == stack.Declared {
			names = append(names, name)
		}
	}
	settings, err := a.settingsIn(whole)
	if slices.Sort(names); err != nil || len(names) == 0 || settings.Type == stack.Local {
		return nil
	}
	loaded, err := composefile.Load(ctx, a.fileOptions(), composefile.Selection{Services: names})
	if err != nil {
		return nil
	}
	deployable, _, err := loaded.Deployable(ctx, settings)
	if err != nil {
		return nil
	}
	return deployable.Packed(composefile.ReadCopies(manifest.Sources(deployable.Stack), manifest.MaxData))
}

// goToCluster points a place at the cluster that a target means. settings is nil if no file tells them.
func (a *app) goToCluster(ctx context.Context, at *place, name string, settings *stack.Target) error {
	places, err := at.Places(ctx, at.ref.Name)
	if err != nil {
		return err
	}
	var bound *target.Cluster
	if i := slices.IndexFunc(places.Clusters, func(c target.Cluster) bool { return c.Target == name }); i >= 0 {
		bound = &places.Clusters[i]
	}
	wish := kube.Wish{Target: name, Context: cmp.Or(a.globals.kubeContext, stack.Value(settings).Context), Insists: a.globals.kubeContext != ""}
	if settings != nil {
		wish.Namespace = cmp.Or(settings.Namespace, at.ref.Name)
	} else if bound == nil && name != string(stack.Kubernetes) {
		return stack.Invalidf("only the file of %s tells what the target %q is; go to its folder, or name it with -f", at.ref.Name, name)
	}
	cluster, stayed, err := kube.Locate(at.ref.Name, wish, bound, os.Environ())
	if err != nil {
		return err
	}
	if cluster.Route = stack.Value(bound).Route; settings != nil {
		cluster.Route = settings.Route
	}
	at.ref.Cluster, at.ref.HostOnly = &cluster, false
	switch {
	case stayed:
		a.noteOnce(fmt.Sprintf("%s stays with the context %s, which is not the current one; --kube-context names another", at.ref.Name, cluster.Context))
	case bound != nil && (bound.Server != cluster.Server || bound.Namespace != cluster.Namespace):
		a.noteOnce(fmt.Sprintf("%s is also in %s, and is left there as it is", at.ref.Name, bound))
	}
	return nil
}

// noteOnce is for what a command that stays would otherwise say at each of its operations.
func (a *app) noteOnce(message string) {
	if _, said := a.noted.LoadOrStore(message, true); !said && a.globals.progress != "quiet" && a.globals.progress != "json" {
		a.console.sayf("%s %s", a.console.err.paint(cyan, "→"), text.Escape(message))
	}
}

func describePlace(name string, cluster *target.Cluster) string {
	if cluster.Type() == stack.GitOps {
		return name + " through " + cluster.Route.Repo + " and Flux, in " + cluster.String()
	}
	return name + " on Kubernetes, in " + cluster.String()
}

// findCluster points a place at a cluster if the command means one. Without --target, only a stack that has never
// run on this machine is followed there, and then not by a command that would change it from the project's folder,
// where `tutti down -v` is a habit.
func (a *app) findCluster(ctx context.Context, at *place) error {
	name := a.globals.target
	if name == "" {
		places, err := at.Places(ctx, at.ref.Name)
		if err != nil || len(places.Clusters) == 0 {
			return err
		}
		if name = places.Clusters[0].Target; places.Local || len(places.Clusters) > 1 || at.hasFile && !a.reads {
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
		settings, err = a.settingsIn(loaded)
	}
	switch {
	case err != nil && a.goToCluster(ctx, at, name, nil) == nil && a.isBound(ctx, at):
		a.console.warn("the file does not tell where the target " + name + " is, so this uses " + at.ref.Cluster.String())
		return nil
	case err != nil || settings.Type == stack.Local:
		return err
	}
	at.ref.Defined = loaded.List("services")
	return a.goToCluster(ctx, at, name, &settings)
}

func (a *app) isBound(ctx context.Context, at *place) bool {
	places, _ := at.Places(ctx, at.ref.Name) // without them, the file's own fault is reported
	return slices.ContainsFunc(places.Clusters, func(c target.Cluster) bool { return c.Target == at.ref.Cluster.Target })
}
