package deploy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/distribution/reference"

	"tutti/internal/cli/images"
	"tutti/internal/daemon"
	"tutti/internal/host/proc"
	"tutti/internal/parallel"
	"tutti/internal/server/ship"
	"tutti/internal/stack"
	"tutti/internal/target/kube/image"
)

// build is one image that a file builds.
type build struct {
	stack *stack.Stack
	spec  *stack.Service
	env   proc.Env
	// key is the same for the same sources in any checkout. tag is the image's on this machine, where it leaves the file's
	// own name to the local stack, and name the one on the server.
	key, tag, name string
	// fingerprint is that of its sources when the command began.
	fingerprint string
	// runs is set if a service needs the image itself, and not only as a base. forced is set if it is built whatever the
	// server has.
	runs, forced bool
}

func repositoryOf(image string) string {
	if named, err := reference.ParseNormalizedNamed(image); err == nil {
		return reference.FamiliarName(named)
	}
	return image // the build reports it
}

// unbuilt stands for the image in a plan.
func (b *build) unbuilt() string { return repositoryOf(b.spec.Image) + ":to-be-built" }

func (c *cargo) keys() (keys []string) {
	for _, b := range c.builds {
		if b.runs {
			keys = append(keys, b.key)
		}
	}
	return keys
}

func (c *cargo) buildOf(s *stack.Stack, image, platform string) *build {
	if builder := s.BuilderOf(image, platform); builder != nil && image != "" {
		for _, b := range c.builds {
			if b.stack == s && b.spec.Name == builder.Name {
				return b
			}
		}
	}
	return nil
}

// addBuilds takes the builds that a stack's services need. env adds their secrets.
func (c *cargo) addBuilds(s *stack.Stack, env proc.Env) error {
	if s.App != nil {
		return nil
	}
	specs := s.Builders()
	for name, service := range s.Services {
		if service.IsBuilt() {
			specs[name] = service
		}
	}
	order, cycle := stack.Order(slices.Sorted(maps.Keys(specs)), func(name string) []string { return cmp.Or(specs[name], &stack.Service{}).Bases() })
	if cycle != nil {
		return stack.Invalidf("these builds start from each other's images: %s", strings.Join(cycle, " → "))
	}
	fingerprints := map[string]string{}
	for _, name := range order {
		if specs[name] == nil {
			continue
		}
		b := &build{stack: s, spec: new(*specs[name]), env: env}
		config := &b.spec.Compose
		b.forced = c.original.Build || cmp.Or(c.original.Pull, config.PullPolicy) == types.PullPolicyBuild
		config.Platform, config.Build = cmp.Or(config.Platform, c.Link.Build.Platform), new(*config.Build)
		config.Build.Tags, config.Build.Platforms = nil, nil
		fingerprint, err := image.Fingerprint(s.Project, b.spec, fingerprints)
		if err != nil {
			return fmt.Errorf("%s: %s", name, stack.Advice(err))
		}
		fingerprints[name], b.fingerprint, b.key = fingerprint, fingerprint, stack.DigestOf([]string{s.Name, b.spec.Image, fingerprint})[2:]
		b.tag = repositoryOf(b.spec.Image) + ":tutti-for-" + stack.DigestOf([]string{s.Dir, name, c.Link.Target.Destination, c.Server.Home})[2:10]
		c.builds = append(c.builds, b)
	}
	for _, service := range s.Services {
		if b := c.buildOf(s, service.Image, service.Compose.Platform); b != nil {
			b.runs = true
		}
		for _, companion := range append(service.Companions(), stack.Value(service.Provider).Image) {
			if b := c.buildOf(s, companion, ""); b != nil {
				b.runs = true
			}
		}
	}
	return nil
}

// buildAndSend gives each build that runs its name on the server. built holds those that the server has.
func (c *cargo) buildAndSend(ctx context.Context, built map[string]string) error {
	byStack := map[*stack.Stack][]*build{}
	for _, b := range c.builds {
		if b.name = built[b.key]; b.runs && (b.name == "" || b.forced) {
			if c.original.NoBuild && b.name == "" {
				return stack.Invalidf("the server has no image of %s from these sources; leave out --no-build, or run `tutti --target %s build` first", b.spec.Name, c.Link.Target.Name)
			} else if !c.original.NoBuild {
				byStack[b.stack] = append(byStack[b.stack], b)
			}
		}
	}
	if len(byStack) == 0 {
		return nil
	}
	var mu sync.Mutex
	sent := map[string]string{}
	err := parallel.Each(slices.Collect(maps.Values(byStack)), func(wanted []*build) error {
		if err := c.build(ctx, wanted); err != nil {
			return err
		}
		return parallel.Each(wanted, func(b *build) error {
			err := c.sendBuilt(ctx, b)
			// An image of sources that were edited meanwhile must not pass for that of the earlier ones.
			if err == nil && c.fingerprintNow(b) == b.fingerprint {
				mu.Lock()
				defer mu.Unlock()
				sent[b.key] = b.name
			}
			return err
		})
	})
	if err != nil {
		return err
	}
	return c.Link.NoteBuilt(ctx, sent)
}

// fingerprintNow reads a build's sources again, with those of its bases. It returns "" if it cannot.
func (c *cargo) fingerprintNow(b *build) string {
	bases := map[string]string{}
	for _, other := range c.builds {
		if other.stack == b.stack && slices.Contains(b.spec.Bases(), other.spec.Name) {
			bases[other.spec.Name] = c.fingerprintNow(other)
		}
	}
	fingerprint, _ := image.Fingerprint(b.stack.Project, b.spec, bases)
	return fingerprint
}

func (c *cargo) sendBuilt(ctx context.Context, b *build) error {
	made, err := c.sender.Image(ctx, b.tag, b.spec.Compose.Platform)
	if err != nil {
		return err
	} else if made == nil {
		return fmt.Errorf("the image %s has gone from this machine since it was built; run this again", b.tag)
	}
	b.name = made.Name
	missing, err := c.sender.Missing(ctx, ship.Payload{Images: []*ship.Image{made}})
	if err == nil && missing.Empty() {
		c.report("image "+b.spec.Image, false, stack.OutcomeSucceeded, "the server has it")
		return nil
	}
	return cmp.Or(err, c.sender.SendMissing(ctx, missing))
}

// BuildError holds the builds that have failed.
type BuildError struct{ Results []images.Result }

func (e *BuildError) Error() string { return e.Results[0].Service + ": " + e.Results[0].Error }

// build makes some images of one stack, and first their bases.
func (c *cargo) build(ctx context.Context, wanted []*build) error {
	s, all := wanted[0].stack, map[string]*build{}
	for _, b := range c.builds {
		if b.stack == s {
			all[b.spec.Name] = b
		}
	}
	var names []string
	for _, b := range wanted {
		names = append(names, b.spec.Name)
	}
	tagged := &stack.Stack{Project: s.Project, Services: map[string]*stack.Service{}}
	for name := range stack.Reach(names, func(name string) []string { return cmp.Or(stack.Value(all[name]).spec, &stack.Service{}).Bases() }) {
		if b := all[name]; b != nil {
			tagged.Services[name] = new(*b.spec)
			tagged.Services[name].Image = b.tag
		}
	}
	options := c.options
	options.Env, options.OnePlatform, options.Renamed = c.Env.With(slices.Concat(options.Env, wanted[0].env)...), true, true
	work := images.Build(tagged, nil, options, nil)
	work.Limit = c.original.Parallel
	selected, err := work.Select(tagged)
	if err != nil {
		return err
	}
	connection, err := c.Engine()
	var engine *images.Engine
	if err == nil {
		engine, err = daemon.OpenEngine(ctx, *connection, s.Name)
	}
	if err != nil {
		return fmt.Errorf("the image of %s is built on this machine, which needs an engine for that: %s", names[0], err.Error())
	}
	defer engine.Close()
	results := work.Run(ctx, engine, selected, func(i int, outcome stack.Outcome, detail string) {
		b := all[selected[i].Name]
		if outcome == stack.OutcomeSucceeded && slices.Contains(wanted, b) {
			outcome = stack.OutcomeRunning
		}
		c.report("image "+b.spec.Image, true, outcome, strings.ReplaceAll(detail, b.tag, b.spec.Image))
	})
	if results = slices.DeleteFunc(results, func(r images.Result) bool { return r.Failure == nil }); len(results) > 0 {
		return cmp.Or(context.Cause(ctx), error(&BuildError{results}))
	}
	return nil
}
