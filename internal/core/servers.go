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
func (c *controller) asServer(spec *stack.Service, app *stack.App) *stack.Service {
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
	if app != nil && len(spec.Compose.Volumes) > 0 || c.provisionOf(&server).Begun {
		return &server
	}
	return nil
}

// checkServers refuses an `up` that would lock a server's users out, or part them from their data.
func (c *controller) checkServers(ctx context.Context, wanted *stack.Stack) error {
	for _, name := range wanted.Names() {
		if err := cmp.Or(c.checkHome(ctx, wanted.Services[name]), c.checkFirstStart(wanted.Services[name], wanted.App)); err != nil {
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
func (c *controller) fitServers(ctx context.Context, wanted *stack.Stack, request Request) (heldImages, error) {
	held := heldImages{}
	for _, name := range wanted.Names() {
		spec := wanted.Services[name]
		if spec.Provider.OwnServer() {
			if err := c.adoptPassword(ctx, spec); err != nil {
				return nil, err
			}
		}
		server := c.asServer(spec, wanted.App)
		if server == nil {
			continue
		} else if spec.Provider == nil && wanted.App == nil {
			resource.FollowMovedData(spec, cmp.Or(c.provisionOf(server).Spec, spec))
			continue
		}
		if id := c.fitServer(ctx, spec, server, wanted.App, request); id != "" {
			held[name] = id
		}
	}
	return held, nil
}

func (c *controller) fitServer(ctx context.Context, spec, server *stack.Service, app *stack.App, request Request) (heldImage string) {
	last, major := c.lastServer(server)
	floats := resource.Floats(server.Provider.Image)
	if floats {
		resource.SetImage(spec, cmp.Or(resource.Following(server.Provider.Image, stack.Value(last).Image, major), resource.ForNewData(server.Provider.Image)))
	}
	placed := c.hasPlacedData(server, last)
	anonymousAt := func(path string) bool { return !placed && c.hasAnonymousVolume(spec.Name, path) }
	if spec.Provider != nil {
		resource.UseAnonymous(spec, anonymousAt)
	}
	// What runs is not restarted only because this release would start it in another way.
	stays := c.runsUnchanged(spec) && !slices.Contains(request.Plan.Recreate, spec.Name) && !c.writesBesideClaim(ctx, c.serving(spec.Name))
	if floats && resource.Floats(spec.Image) {
		pulls := cmp.Or(request.Pull, spec.Compose.PullPolicy) == types.PullPolicyAlways && !c.can.Workloads
		if !pulls && spec.Image == last.Image && c.hasImage(ctx, last) {
			heldImage = last.ImageID
		} else if stays = stays && !c.can.Local; !stays {
			resource.SetImage(spec, resource.AtMajor(spec.Image, cmp.Or(major, c.askMajor(ctx, server))))
		}
	}
	switch {
	case stays:
		resource.StartLike(spec, c.record(spec.Name).Spec)
	case spec.Provider == nil && app.Catalog == catalog.BuiltIn:
		resource.KeepDumpedKeys(spec)
	default:
		// The data of a plain service stays where that would look for it, until the resource has been replaced once.
		moves := c.can.Local && (last == nil || last.Provider != nil || resource.MovesData(last))
		resource.PlaceData(spec, anonymousAt(resource.DataFolder(resource.Postgres)), moves)
	}
	return heldImage
}

// runningSpec returns the spec of a service that is up as its record says, or nil.
func (c *controller) runningSpec(service string) *stack.Service {
	record, instance := c.record(service), c.serving(service)
	if c.can.Workloads {
		instance.Digest = stack.Value(c.view.Workload(service)).Digest
	}
	if instance.ID == "" || record.Digest == "" || instance.Digest != record.Digest {
		return nil
	}
	return record.Spec
}

// localPathField matches the fields with paths of this machine, which a cluster's specs do not keep.
var localPathField = regexp.MustCompile(`^(env_file|label_file|extends|develop|volumes\.\d+\.source|(configs|secrets)\..*\.file$)`)

// runsUnchanged reports whether a server is up with what its file asks for, apart from the script that starts it.
func (c *controller) runsUnchanged(spec *stack.Service) bool {
	running := c.runningSpec(spec.Name)
	if running == nil || (running.Provider == nil) != (spec.Provider == nil) {
		return false
	}
	same := *spec
	resource.StartLike(&same, running)
	same.Supplied, same.ImageID, same.Rendering, same.Relayed = running.Supplied, running.ImageID, running.Rendering, running.Relayed
	return !slices.ContainsFunc(stack.Diff(running, &same), func(change stack.Change) bool {
		return !c.can.Workloads || !localPathField.MatchString(change.Field)
	})
}

// lastServer returns what has last served a server's data, or nil, and its major version if that is known.
func (c *controller) lastServer(server *stack.Service) (last *stack.Service, major string) {
	p := c.provisionOf(server)
	old, unmoved := c.formerSharedRedis(server)
	switch instances := c.unrecorded(server.Name); {
	case c.runningSpec(server.Name) != nil:
		last = c.runningSpec(server.Name)
	case len(instances) > 0 && instances[0].ID != p.Admitted && (!c.can.Workloads || p.Admitted == ""):
		last = &stack.Service{Name: server.Name, Image: instances[0].Image, ImageID: instances[0].ImageID}
		if last.Compose.Command = instances[0].Command; strings.HasPrefix(last.Image, "sha256:") { // its tag had moved
			last.Image = server.Provider.Image
		}
	case unmoved:
		shared, wanted := c.sharedServer(old.Spec)
		return shared.lastServer(wanted.Services[resource.Redis])
	case p.Major != "":
		last = p.Spec
	default:
		last = c.lastGoodSpec(server.Name)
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
func (c *controller) lastGoodSpec(service string) *stack.Service {
	if c.servingRevision(math.MaxInt) == 0 && !c.header().HasData {
		return nil
	}
	specs, _ := c.manager.store.Specs(c.id, lastGood(c.allRevisions(), math.MaxInt)) // the operation's first write reports a store that fails
	return specs[service]
}

// hasPlacedData reports whether a resource has had its data where tutti put it. An anonymous volume is then no more
// than a plain container's leftover.
func (c *controller) hasPlacedData(server, last *stack.Service) bool {
	kind, p := server.Provider.Type, c.provisionOf(server)
	return p.Begun && resource.HasPlacedData(p.Spec, kind) || last != nil && resource.HasPlacedData(last, kind)
}

func (c *controller) hasAnonymousVolume(service, path string) bool {
	volumes, keeps := c.target.(target.AnonymousVolumes)
	return keeps && volumes.HasAnonymousVolume(service, path)
}

// hasImage reports whether the engine still has the very image that a spec ran.
func (c *controller) hasImage(ctx context.Context, spec *stack.Service) bool {
	if spec.ImageID == "" || !c.can.Local {
		return false
	}
	if slices.ContainsFunc(c.view.Replicas(spec.Name), func(i stack.Instance) bool { return i.ImageID == spec.ImageID && i.Live() }) {
		return true
	}
	id, _ := c.target.ResolveImage(ctx, c.header().Project, &stack.Service{Image: spec.ImageID}, target.ImageOptions{DryRun: true})
	return id != ""
}

// askMajor returns the major version of a server that is up, or "".
func (c *controller) askMajor(ctx context.Context, server *stack.Service) string {
	instance := c.serving(server.Name)
	if instance.ID == "" {
		return ""
	}
	answer, _ := c.ask(ctx, instance, resource.AskMajor(server.Provider.Type))
	return resource.MajorOf(server.Provider.Type, server.Provider.Type+":"+strings.TrimSpace(answer))
}
