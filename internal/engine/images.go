package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/parallel"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// image is one image and the services that use it. The first of them builds it, if any does.
type image struct {
	users []*stack.Service
	done  chan struct{}
}

func imagesOf(wanted *stack.Stack) (images []*image, byService map[string]*image) {
	byName, byService := map[stack.ImageKey]*image{}, map[string]*image{}
	for _, name := range wanted.Names() {
		service := wanted.Services[name]
		if service.Kind() != stack.Container && service.Image == "" {
			continue
		}
		key := wanted.ImageKey(service)
		if byName[key] == nil {
			byName[key] = &image{done: make(chan struct{})}
			images = append(images, byName[key])
		}
		byName[key].users, byService[name] = append(byName[key].users, service), byName[key]
	}
	eagerness := func(s *stack.Service) int {
		switch {
		case s.Compose.Build != nil:
			return 0
		case s.Compose.PullPolicy == types.PullPolicyAlways:
			return 1
		}
		return 2
	}
	for _, i := range images {
		slices.SortStableFunc(i.users, func(a, b *stack.Service) int { return eagerness(a) - eagerness(b) })
	}
	return images, byService
}

// resolveImages pulls and builds all that is needed, side by side, before anything is changed.
func (op *operation) resolveImages(ctx context.Context, wanted *stack.Stack) error {
	images, byService := imagesOf(wanted)
	names := map[string]string{}
	for name := range byService {
		names[name] = wanted.Services[name].Image
	}
	if _, cycle := stack.Order(slices.Sorted(maps.Keys(byService)), func(name string) []string { return wanted.Services[name].Bases() }); cycle != nil {
		return stack.Invalidf("these builds start from each other's images: %s", strings.Join(cycle, " → "))
	}
	work, abort := context.WithTimeoutCause(ctx, stack.LongDeadline, fmt.Errorf("its image was not there after %s", stack.LongDeadline))
	defer abort()
	var (
		mu       sync.Mutex
		failures []*stack.Failure
	)
	slots := make(chan struct{}, 8)
	_ = parallel.Range(len(images), func(n int) error { // failures holds the errors
		i, first := images[n], images[n].users[0]
		defer close(i.done)
		for _, base := range first.Bases() {
			if other := byService[base]; other != nil && other != i {
				<-other.done
			}
		}
		slots <- struct{}{}
		defer func() { <-slots }()
		// An image that is already there gets no line in the tree.
		shown := false
		t := sync.OnceValue(func() *task {
			shown = true
			return op.addTask(stack.Task{Name: "image " + first.Image})
		})
		id, err := op.target.ResolveImage(work, wanted.Project, first, target.ImageOptions{
			Pull: op.request.Pull, Build: op.request.Build, NoBuild: op.request.NoBuild, Images: names, Wanted: wanted, Sharers: i.users[1:],
			Env: op.request.Env.With(op.request.BuildEnv...), Progress: func(line string) { t().progress(line) },
		})
		if shown {
			_ = t().settle(err, "ready")
		}
		for _, user := range i.users {
			user.ImageID = id
		}
		if err != nil && !errors.Is(context.Cause(work), context.Canceled) && ctx.Err() == nil {
			mu.Lock()
			defer mu.Unlock()
			failures = append(failures, failureOf(first.Name, err))
			abort()
		}
		return nil
	})
	if err := context.Cause(ctx); err != nil {
		return err
	} else if len(failures) > 0 {
		return op.blame(failures)
	}
	notices, err := op.settleImages(ctx, wanted, op.request)
	op.notice(notices...)
	return err
}

// peekImages fills in the ids of the images that are there, and says which would be fetched first.
func (r *runner) peekImages(ctx context.Context, wanted *stack.Stack, request Request) ([]stack.Notice, error) {
	var notices []stack.Notice
	images, _ := imagesOf(wanted)
	for _, i := range images {
		first := i.users[0]
		if first.ImageID != "" {
			continue
		}
		id, err := r.target.ResolveImage(ctx, wanted.Project, first, target.ImageOptions{DryRun: true, Wanted: wanted})
		if _, ok := errors.AsType[*stack.Failure](err); ok {
			return nil, errors.New(first.Name + ": " + stack.Advice(err))
		} else if err != nil {
			return nil, err
		}
		for _, user := range i.users {
			user.ImageID = cmp.Or(id, stack.UnknownImage)
		}
		policy := cmp.Or(request.Pull, first.Compose.PullPolicy)
		switch built := first.Compose.Build != nil; {
		case r.onCluster():
			if id == "" || built && (request.Build || policy == types.PullPolicyBuild) {
				notices = append(notices, stack.Notice{Message: "the image " + first.Image + " is built and pushed first; if that changes nothing in it, its services are left alone"})
			}
		case id == "":
			notices = append(notices, stack.Notice{Message: "the image " + first.Image + " is not there yet, and is pulled or built first"})
		case built && (request.Build || policy == types.PullPolicyBuild), policy == types.PullPolicyAlways:
			notices = append(notices, stack.Notice{Message: "the image " + first.Image + " is pulled or built first; if that changes it, its services are updated too"})
		}
	}
	if request.Kind == Rollback { // whose images are those of its revision
		return notices, nil
	}
	lost, err := r.settleImages(ctx, wanted, request)
	return append(notices, lost...), err
}

// movableImages lists the ids of the images that are known by a tag, which a later build or pull can take.
func movableImages(specs map[string]*stack.Service) []string {
	ids := map[string]bool{}
	for _, spec := range specs {
		for name, id := range spec.ImageIDs() {
			if !strings.Contains(name, "sha256:") && !strings.HasPrefix(stack.ShortID(id), stack.ShortID(name)) {
				ids[id] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(ids))
}

// pinImages keeps the images of the stored revisions, so that each can still be rolled back to.
func (op *operation) pinImages(ctx context.Context) {
	var ids []string
	for _, revision := range op.allRevisions() {
		ids = append(ids, revision.Images...)
	}
	if err := errors.Join(op.target.PinImages(ctx, ids), op.noteRepoDigests(ctx)); err != nil && ctx.Err() == nil {
		op.notice(stack.Notice{Message: "the images of its revisions could not be pinned, so a prune may prevent a rollback: " + err.Error()})
	}
}
