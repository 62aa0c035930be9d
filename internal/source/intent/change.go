package intent

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"tutti/internal/core"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
	"tutti/internal/target/kube/manifest"
	"tutti/internal/text"
)

// Change completes a request about a stack as it is, which is any kind but an `up`. request holds what the user has said.
func (c *Caller) Change(ctx context.Context, at Place, request core.Request) (w *Wanted, err error) {
	if err := checkChange(request); err != nil {
		return nil, err
	}
	w = &Wanted{Place: at, caller: c}
	said := request
	said.Yes, w.essence = false, &said
	if request.Parallel, err = c.Limit(at.fileEnv.Get); err != nil {
		return nil, err
	}
	switch request.Kind {
	case core.Scale:
		if up, err := c.scaleByUp(ctx, at, request); up != nil || err != nil {
			return up, err
		}
		request.Profiles = at.profiles
	case core.Rollback:
		request.Profiles = at.profiles
	case core.Start, core.Restart, core.Pause, core.Unpause:
		request.Profiles = at.profiles
		err = c.attachFile(ctx, at, &request)
	case core.Down, core.Remove, core.Stop, core.Kill:
		err = c.attachFile(ctx, at, &request)
	case core.Import:
		if at.Ref.Location().Triton == nil { // from this machine's engine, whatever else has its name
			w.Ref = core.Ref{Name: at.Ref.Name, Env: at.Ref.Env}
			w.Ref.Connection, err = c.Connection()
		}
	case core.Release: // whoever could take a service may give it back
		request.Yes = true
	}
	return w.with(request), err
}

func checkChange(request core.Request) error {
	switch {
	case request.Revision < 0 || request.Index < 0:
		return stack.Invalidf("revisions and instances are numbered from 1")
	case !slices.Contains([]string{"", "local", "all"}, request.Images):
		return stack.Invalidf("--rmi cannot be %q; the choices are local, all", request.Images)
	}
	return checkReplicas(request.Replicas)
}

func checkReplicas(replicas map[string]int) error {
	for _, name := range slices.Sorted(maps.Keys(replicas)) {
		if replicas[name] < 0 {
			return stack.Invalidf("the replicas of %s must be a number from 0 up", text.Printable(name))
		}
	}
	return nil
}

const removeOrphansVariable = "COMPOSE_REMOVE_ORPHANS"

// attachFile tells the daemon of the file at hand, which decides which services are meant, and what is the stack's to remove.
func (c *Caller) attachFile(ctx context.Context, at Place, request *core.Request) error {
	if at.File == nil {
		return nil
	}
	file := c.forServer(c.File())
	// A file that gives the name or the target, or that the user names, is meant. Any other may be another project's.
	meant := at.dir != "" || len(file.Files) > 0 || file.Dir != "" || at.Ref.Cluster != nil && c.Target != ""
	request.File, request.FileGuessed = at.File, !meant
	if c.Server != nil && request.Volumes && at.dir == "" { // -p does not make another project's file the one to delete by
		request.Checkout = c.checkoutAtHand(ctx, *at.File)
	}
	// With -v it would delete data, which takes the flag.
	if (request.Kind == core.Down || request.Kind == core.Kill) && !request.Volumes && isTrue(cmp.Or(c.Env.Get(removeOrphansVariable), at.fileEnv.Get(removeOrphansVariable))) {
		request.Plan.RemoveOrphans = true
	}
	// The daemon reads it if it has to, but cannot read the caller's input or another machine's files, and calls providers
	// as the file has them.
	unreadable := slices.Contains(at.File.Files, "-") || c.Server != nil
	if !unreadable && (request.Kind != core.Down || !request.Volumes) {
		return nil
	}
	loaded, err := composefile.Load(ctx, file, composefile.Selection{AllProfiles: true})
	switch {
	case err != nil && unreadable && request.Volumes:
		return err
	case err != nil: // which the daemon reports, if this is the stack's file
	case c.Server != nil: // whose daemon calls providers as they last ran
		request.Declared = new(loaded.Declared())
	case at.Ref.Cluster != nil:
		request.Declared, request.Stack = new(loaded.Declared()), c.providersForCluster(ctx, loaded)
	default:
		request.Declared, request.Resources = new(loaded.Declared()), loaded.Resources()
	}
	if err == nil && c.AsCompose && request.Volumes && !file.AllResources {
		return c.spareUnmounted(ctx, request)
	}
	return nil
}

// spareUnmounted keeps the volumes that no service of an active profile mounts, which Compose does not know of.
func (c *Caller) spareUnmounted(ctx context.Context, request *core.Request) error {
	active, err := composefile.Load(ctx, c.File(), composefile.Selection{Services: request.Services, NoDeps: true, Cached: true})
	if err != nil {
		return err
	}
	declared, mounted := request.Declared, map[string]bool{}
	for _, service := range active.List("services") {
		for _, volume := range declared.Mounts[service] {
			mounted[volume] = true
		}
	}
	unmounted := slices.DeleteFunc(slices.Clone(declared.Volumes), func(volume string) bool { return mounted[volume] })
	declared.Volumes = slices.DeleteFunc(declared.Volumes, func(volume string) bool { return !mounted[volume] })
	declared.External = append(declared.External, unmounted...)
	return nil
}

// providersForCluster returns the resources that `down -v` calls on, with what they depend on, or nil if the file has
// none, or cannot be read for the target.
func (c *Caller) providersForCluster(ctx context.Context, whole *composefile.Loaded) *stack.Stack {
	var names []string
	for name, resource := range whole.Resources() {
		if resource.Provider.Reports() {
			names = append(names, name)
		}
	}
	settings, err := c.settings(whole)
	if slices.Sort(names); err != nil || len(names) == 0 || !settings.Type.OnCluster() {
		return nil
	}
	loaded, err := composefile.Load(ctx, c.File(), composefile.Selection{Services: names})
	if err != nil {
		return nil
	}
	deployable, _, err := loaded.Deployable(ctx, settings)
	if err != nil {
		return nil
	}
	return deployable.Packed(composefile.ReadCopies(manifest.Sources(deployable), manifest.MaxData))
}
