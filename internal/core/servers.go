package core

import (
	"cmp"
	"context"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/resource"
	"tutti/internal/source/catalog"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// A file says which servers a stack has, but not which version made their data, nor where that lies. This file fits
// the servers of a wanted stack to the data that is there.

// asServer returns the spec that a built-in server's provision is kept under, or nil for any other service. An app's
// plain Postgres or Redis counts as such a server, and so does a plain one that has been a resource.
func (r *runner) asServer(spec *stack.Service, app *stack.App) *stack.Service {
	kind := resource.OfficialType(spec.Image)
	if resource.IsPostgres(spec.Image) {
		kind = resource.Postgres
	}
	if spec.Provider.OwnServer() {
		return spec
	} else if spec.Provider != nil || kind == "" || spec.Kind() != stack.Container || spec.IsJob() || spec.IsBuilt() {
		return nil
	}
	server := *spec
	server.Provider = &stack.Provider{Type: kind, Kind: stack.BuiltIn, Image: spec.Image}
	if app != nil && len(spec.Compose.Volumes) > 0 || r.provisionOf(&server).Begun {
		return &server
	}
	return nil
}

// checkServers refuses an `up` that would lock a server's users out, or part them from their data.
func (r *runner) checkServers(ctx context.Context, wanted *stack.Stack) error {
	for _, name := range wanted.Names() {
		if err := cmp.Or(r.checkHome(ctx, wanted.Services[name]), r.checkFirstStart(wanted.Services[name], wanted.App)); err != nil {
			return err
		}
	}
	return nil
}

// heldImages gives the ids of the images that services keep, wherever their tags have moved.
type heldImages map[string]string

func (h heldImages) apply(wanted *stack.Stack) {
	for name, id := range h {
		wanted.Services[name].ImageID = id
	}
}

// fitServers changes the wanted stack's servers in place. Its result is applied once the images are resolved.
func (r *runner) fitServers(ctx context.Context, wanted *stack.Stack, request Request) (heldImages, error) {
	held := heldImages{}
	for _, name := range wanted.Names() {
		spec := wanted.Services[name]
		if spec.Provider.OwnServer() {
			if err := r.adoptPassword(ctx, spec); err != nil {
				return nil, err
			}
		}
		server := r.asServer(spec, wanted.App)
		if server == nil {
			continue
		} else if spec.Provider == nil && wanted.App == nil {
			resource.FollowMovedData(spec, cmp.Or(r.provisionOf(server).Spec, spec))
			continue
		}
		if id := r.fitServer(ctx, spec, server, wanted.App, request); id != "" {
			held[name] = id
		}
	}
	return held, nil
}

func (r *runner) fitServer(ctx context.Context, spec, server *stack.Service, app *stack.App, request Request) (heldImage string) {
	last, major := r.lastServer(server)
	floats := resource.Floats(server.Provider.Image)
	if floats {
		resource.SetImage(spec, cmp.Or(resource.Following(server.Provider.Image, stack.Value(last).Image, major), resource.ForNewData(server.Provider.Image)))
	}
	placed := r.hasPlacedData(server, last)
	anonymousAt := func(path string) bool { return !placed && r.hasAnonymousVolume(spec.Name, path) }
	if spec.Provider != nil {
		resource.UseAnonymous(spec, anonymousAt)
	}
	// What runs is not restarted only because this release would start it in another way.
	stays := r.runsUnchanged(spec) && !slices.Contains(request.Plan.Recreate, spec.Name) && !r.writesBesideClaim(ctx, r.serving(spec.Name))
	if floats && resource.Floats(spec.Image) {
		pulls := cmp.Or(request.Pull, spec.Compose.PullPolicy) == types.PullPolicyAlways && !r.onCluster()
		if !pulls && spec.Image == last.Image && r.hasImage(ctx, last) {
			heldImage = last.ImageID
		} else if stays = stays && (r.onCluster() || r.onTriton()); !stays {
			resource.SetImage(spec, resource.AtMajor(spec.Image, cmp.Or(major, r.askMajor(ctx, server))))
		}
	}
	switch {
	case stays:
		resource.StartLike(spec, r.record(spec.Name).Spec)
	case spec.Provider == nil && app.Catalog == catalog.BuiltIn:
		resource.KeepDumpedKeys(spec)
	default:
		// The data of a plain service stays where that would look for it, until the resource has been replaced once.
		moves := !r.onCluster() && !r.onTriton() && (last == nil || last.Provider != nil || resource.MovesData(last))
		resource.PlaceData(spec, anonymousAt(resource.DataFolder(resource.Postgres)), moves)
	}
	return heldImage
}

// runningSpec returns the spec of a service that is up as its record says, or nil.
func (r *runner) runningSpec(service string) *stack.Service {
	record, instance := r.record(service), r.serving(service)
	if r.onCluster() {
		instance.Digest = stack.Value(r.view.Workload(service)).Digest
	}
	if instance.ID == "" || record.Digest == "" || instance.Digest != record.Digest {
		return nil
	}
	return record.Spec
}

// localPathField matches the fields with paths of this machine, which a cluster's specs do not keep.
var localPathField = regexp.MustCompile(`^(env_file|label_file|extends|develop|volumes\.\d+\.source|(configs|secrets)\..*\.file$)`)

// runsUnchanged reports whether a server is up with what its file asks for, apart from the script that starts it.
func (r *runner) runsUnchanged(spec *stack.Service) bool {
	running := r.runningSpec(spec.Name)
	if running == nil || (running.Provider == nil) != (spec.Provider == nil) {
		return false
	}
	same := *spec
	resource.StartLike(&same, running)
	same.Supplied, same.ImageID, same.Rendering, same.Relayed = running.Supplied, running.ImageID, running.Rendering, running.Relayed
	return !slices.ContainsFunc(stack.Diff(running, &same), func(change stack.Change) bool {
		return !r.onCluster() || !localPathField.MatchString(change.Field)
	})
}

// lastServer returns what has last served a server's data, or nil, and its major version if that is known.
func (r *runner) lastServer(server *stack.Service) (last *stack.Service, major string) {
	p := r.provisionOf(server)
	old, unmoved := r.formerSharedRedis(server)
	switch instances := r.unrecorded(server.Name); {
	case r.runningSpec(server.Name) != nil:
		last = r.runningSpec(server.Name)
	case len(instances) > 0 && instances[0].ID != p.Admitted && (!r.onCluster() || p.Admitted == ""):
		last = &stack.Service{Name: server.Name, Image: instances[0].Image, ImageID: instances[0].ImageID}
		if last.Compose.Command = instances[0].Command; strings.HasPrefix(last.Image, "sha256:") { // its tag had moved
			last.Image = server.Provider.Image
		}
	case unmoved:
		shared, wanted := r.sharedServer(old.Spec)
		return shared.lastServer(wanted.Services[resource.Redis])
	case p.Major != "":
		last = p.Spec
	default:
		last = r.lastGoodSpec(server.Name)
	}
	if last == nil && p.Admitted != "" {
		last = p.Spec
	}
	if last != nil && p.Spec != nil && last.Image == p.Spec.Image && last.ImageID == p.Spec.ImageID {
		major = p.Major
	}
	return last, major
}

// lastGoodSpec returns a service as the last good revision had it, unless its data has gone since, or nil.
func (r *runner) lastGoodSpec(service string) *stack.Service {
	if r.standing(math.MaxInt) == 0 && !r.snapshot().HasData {
		return nil
	}
	specs, _ := r.engine.store.Specs(r.id, lastGood(r.allRevisions(), math.MaxInt)) // the operation's first write reports a store that fails
	return specs[service]
}

// hasPlacedData reports whether a resource has had its data where tutti put it. An anonymous volume is then no more
// than a plain container's leftover.
func (r *runner) hasPlacedData(server, last *stack.Service) bool {
	kind, p := server.Provider.Type, r.provisionOf(server)
	return p.Begun && resource.HasPlacedData(p.Spec, kind) || last != nil && resource.HasPlacedData(last, kind)
}

func (r *runner) hasAnonymousVolume(service, path string) bool {
	supervisor, keeps := r.target.(target.VolumeKeeper)
	return keeps && supervisor.HasAnonymousVolume(service, path)
}

// hasImage reports whether the engine still has the very image that a spec ran.
func (r *runner) hasImage(ctx context.Context, spec *stack.Service) bool {
	if spec.ImageID == "" || r.onCluster() || r.onTriton() {
		return false
	}
	if slices.ContainsFunc(r.view.Replicas(spec.Name), func(i stack.Instance) bool { return i.ImageID == spec.ImageID && i.Live() }) {
		return true
	}
	id, _ := r.target.ResolveImage(ctx, r.snapshot().Project, &stack.Service{Image: spec.ImageID}, target.ImageOptions{DryRun: true})
	return id != ""
}

// askMajor returns the major version of a server that is up, or "".
func (r *runner) askMajor(ctx context.Context, server *stack.Service) string {
	instance := r.serving(server.Name)
	if instance.ID == "" {
		return ""
	}
	answer, _ := r.ask(ctx, instance, resource.AskMajor(server.Provider.Type))
	return resource.MajorOf(server.Provider.Type, server.Provider.Type+":"+strings.TrimSpace(answer))
}
