package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/distribution/reference"

	"tutti/internal/cli/images"
	"tutti/internal/core"
	"tutti/internal/dockerauth"
	"tutti/internal/host/home"
	"tutti/internal/parallel"
	"tutti/internal/server/ship"
	"tutti/internal/stack"
)

// cargo is what one request takes to the server.
type cargo struct {
	*Deployer
	name     string
	original core.Request
	sender   *ship.Sender
	report   Reporter
	options  images.BuildOptions

	// payload holds all but the images that are built.
	payload ship.Payload
	builds  []*build
	// trees and images map this machine's paths and names to the server's. pulled holds the images that stay as they are.
	trees, images map[string]string
	pulled        []string
}

func (d *Deployer) newCargo(request core.Request, report Reporter) *cargo {
	c := &cargo{Deployer: d, original: request, report: report, trees: map[string]string{}, images: map[string]string{}}
	c.sender = &ship.Sender{Client: d.Link.Transfers(), CacheDir: d.CacheDir, Progress: c.showTransfer}
	if engine, err := d.Engine(); err == nil { // a build reports the error
		c.sender.Engine = *engine
	}
	return c
}

func (c *cargo) showTransfer(p ship.Progress) {
	name, outcome := "files", stack.OutcomeRunning
	if i := slices.IndexFunc(c.builds, func(b *build) bool { return b.tag == p.Image }); i >= 0 {
		name = "image " + c.builds[i].spec.Image
	} else if p.Image != "" {
		name = "image " + p.Image
	}
	if p.Stage == ship.Done {
		outcome = stack.OutcomeSucceeded
	}
	c.report(name, false, outcome, p.String())
}

// pack finds out what a request needs, with no call to the server.
func (d *Deployer) pack(ctx context.Context, name string, request core.Request, report Reporter) (*cargo, error) {
	c := d.newCargo(request, report)
	c.name = name
	for _, s := range request.Stacks() {
		env := request.BuildEnv
		if s != request.Stack {
			env = request.Needs[s.Name].FileEnv
		}
		if err := cmp.Or(c.addFiles(s), c.addBuilds(s, env)); err != nil {
			return nil, err
		}
	}
	return c, c.addLocalImages(ctx)
}

// eachPath visits the paths of this machine that travel with a service. It changes nothing that copies of the service share.
func eachPath(s *stack.Stack, service *stack.Service, visit func(path *string)) {
	service.VisitGatewayFiles(func(_ string, path *string) { visit(path) })
	if s.Cargo == nil { // an app's own files are in its folder there
		return
	}
	service.Files = slices.Clone(service.Files)
	for i := range service.Files {
		if service.Files[i].Path != "" {
			visit(&service.Files[i].Path)
		}
	}
	for _, spec := range ownSpecs(service) {
		for i, mount := range spec.Volumes {
			if mount.Type == types.VolumeTypeBind && s.Cargo.Travelling[mount.Source] {
				visit(&spec.Volumes[i].Source)
				// A copy that has gone must fail its container, and not turn into an empty folder. But Docker labels a mount for
				// SELinux only in the form that makes one.
				bind := stack.Value(mount.Bind)
				bind.CreateHostPath = bind.SELinux != ""
				spec.Volumes[i].Bind = &bind
			}
		}
	}
}

// ownSpecs returns the service's container and those of its hooks, with mounts that no copy of the service shares.
func ownSpecs(service *stack.Service) []*types.ContainerSpec {
	specs := []*types.ContainerSpec{&service.Compose.ContainerSpec}
	service.Compose.PreStart = slices.Clone(service.Compose.PreStart)
	for i := range service.Compose.PreStart {
		specs = append(specs, &service.Compose.PreStart[i].ContainerSpec)
	}
	for _, spec := range specs {
		spec.Volumes = slices.Clone(spec.Volumes)
	}
	return specs
}

func (c *cargo) addFiles(s *stack.Stack) (err error) {
	add := func(path *string) {
		if c.trees[*path] != "" || err != nil {
			return
		}
		var tree *ship.Tree
		if tree, err = c.sender.Tree(*path); err != nil {
			err = fmt.Errorf("%s cannot be sent to the server: %w", *path, err)
			return
		}
		c.trees[*path], c.payload.Trees = ship.TreePath(home.Dir(c.Server.Home).Shipped(), tree.Digest), append(c.payload.Trees, tree)
	}
	if s.App != nil {
		add(&s.App.Source)
	}
	for _, name := range s.Names() {
		eachPath(s, new(*s.Services[name]), add)
	}
	seeds := stack.Value(s.Cargo).Seeds
	for _, there := range slices.Sorted(maps.Keys(seeds)) {
		c.payload.Seeds = append(c.payload.Seeds, ship.Seed{Local: seeds[there], Path: there})
	}
	return err
}

// mayBeOurs is false of an image that its service takes from a registry, whatever this machine has under that name: a
// development build may have taken it. A name with no slash is no registry's but Docker's own.
func mayBeOurs(image, policy string) bool {
	bare := !strings.Contains(strings.TrimPrefix(stack.ImageName(image), "localhost/"), "/")
	return policy == types.PullPolicyNever || bare && slices.Contains([]string{"", types.PullPolicyMissing, types.PullPolicyIfNotPresent}, policy)
}

// addLocalImages finds the images that no service builds, and that only this machine has.
func (c *cargo) addLocalImages(ctx context.Context) error {
	ours := map[string]bool{}
	for _, s := range c.original.Stacks() {
		for _, service := range s.Services {
			for _, image := range append(service.Companions(), service.Image, stack.Value(service.Provider).Image) {
				if soFar, seen := ours[image]; image != "" && s.BuilderOf(image, "") == nil {
					ours[image] = (soFar || !seen) && s.App == nil && mayBeOurs(image, cmp.Or(c.original.Pull, service.Compose.PullPolicy))
				}
			}
		}
	}
	names := slices.Sorted(maps.Keys(ours))
	found := make([]*ship.Image, len(names))
	err := parallel.Range(len(names), func(i int) (err error) {
		if !ours[names[i]] {
			return nil
		} else if local, _ := c.sender.OnlyLocal(ctx, names[i]); local { // this machine need not have an engine
			found[i], err = c.sender.Image(ctx, names[i], c.Link.Build.Platform)
		}
		return err
	})
	for i, image := range found {
		if image == nil {
			c.pulled = append(c.pulled, names[i])
		} else {
			c.images[names[i]], c.payload.Images = image.Name, append(c.payload.Images, image)
		}
	}
	return err
}

// send builds what the server has no image of, while the rest is on its way. The writable mounts come last, since
// they are filled for good.
func (c *cargo) send(ctx context.Context, missing ship.Payload, built map[string]string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	_ = parallel.Each([]func() error{
		func() error {
			return c.sender.SendMissing(ctx, ship.Payload{Trees: missing.Trees, Images: missing.Images})
		},
		func() error { return c.buildAndSend(ctx, built) },
	}, func(work func() error) error {
		if err := work(); err != nil {
			cancel(err)
		}
		return nil
	})
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return c.sender.SendMissing(ctx, ship.Payload{Seeds: missing.Seeds})
}

// Stack returns a copy of one of the request's stacks as the server is to run it.
func (c *cargo) Stack(s *stack.Stack) *stack.Stack {
	there := *s
	if there.Cargo = nil; s.Cargo != nil {
		there.Project = c.Server.Project(s.Project)
	}
	if s.App != nil {
		there.App = new(*s.App)
		there.App.Source = c.trees[s.App.Source]
	}
	there.Services = map[string]*stack.Service{}
	for name, original := range s.Services {
		service := new(*original)
		eachPath(s, service, func(path *string) { *path = c.trees[*path] })
		if there.Services[name] = service; s.Cargo != nil {
			c.useImages(s, service)
		}
	}
	return &there
}

// useImages has a service run the images that were sent, and takes from it what only this machine can use.
func (c *cargo) useImages(s *stack.Stack, service *stack.Service) {
	rename := func(image *string, platform string) (renamed bool) {
		name := c.images[*image]
		if b := c.buildOf(s, *image, platform); b != nil {
			name = cmp.Or(b.name, b.unbuilt())
		}
		*image = cmp.Or(name, *image)
		return name != ""
	}
	config := &service.Compose
	config.PullPolicy = cmp.Or(c.original.Pull, config.PullPolicy)
	if b := c.buildOf(s, service.Image, config.Platform); b != nil && b.name == "" { // in a plan
		service.ImageID = stack.UnknownImage
	}
	if rename(&service.Image, config.Platform) {
		config.Image, config.PullPolicy = service.Image, types.PullPolicyMissing
	}
	if config.PullPolicy == types.PullPolicyBuild {
		config.PullPolicy = ""
	}
	if service.Provider != nil {
		service.Provider = new(*service.Provider)
		rename(&service.Provider.Image, "")
	}
	for i, spec := range ownSpecs(service) {
		if i > 0 {
			rename(&spec.Image, spec.Platform)
		}
		for j, mount := range spec.Volumes {
			if mount.Type == types.VolumeTypeImage {
				rename(&spec.Volumes[j].Source, "")
			}
		}
	}
	config.Build, config.Develop, service.BuildSecrets, service.From, service.Builders = nil, nil, nil, nil, nil
}

// credentials returns the variable that lets the server pull private images as this machine would. It is never stored.
func (c *cargo) credentials(ctx context.Context) []string {
	var registries []string
	for _, image := range c.pulled {
		if named, err := reference.ParseNormalizedNamed(image); err == nil {
			registries = append(registries, dockerauth.KeyOf(reference.Domain(named)))
		}
	}
	keychain, err := dockerauth.Open(dockerauth.ConfigDir(c.Env), c.Env)
	config, exportErr := keychain.ExportOnly(ctx, slices.Compact(slices.Sorted(slices.Values(registries))))
	if errors.Join(err, exportErr) != nil || config == "" { // the server may have its own, or need none
		return nil
	}
	return []string{dockerauth.Variable + "=" + config}
}
