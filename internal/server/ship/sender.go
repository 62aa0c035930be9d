package ship

import (
	"context"
	"net/http"
	"slices"
	"sync"

	"tutti/internal/parallel"
	"tutti/internal/target"
	"tutti/internal/target/local/docker"
)

// Sender is the laptop's side. Its methods may be called at once.
type Sender struct {
	// Client reaches a Receiver, whatever the host of a URL. Only Missing, Send and SendMissing use it.
	Client *http.Client
	// Engine is the laptop's. It is asked only about images.
	Engine target.Connection
	// CacheDir is a private folder for digests, and for layers on their way. Without it nothing is remembered.
	CacheDir string
	// Progress, if set, is called by one goroutine at a time.
	Progress func(Progress)

	engine     lazyEngine
	travelling travelling
	reporting  sync.Mutex
}

// Close ends the connections to the laptop's engine.
func (s *Sender) Close() { s.engine.close() }

// Missing returns the part of a payload that the server lacks, in one round trip, or in none for an empty one. It fails
// for an image of another platform than the server's. It sends nothing, and so serves a dry run.
func (s *Sender) Missing(ctx context.Context, payload Payload) (Payload, error) {
	if payload.Empty() {
		return Payload{}, nil
	}
	payload = Payload{
		Trees:  unique(payload.Trees, func(t *Tree) string { return t.Digest }),
		Seeds:  unique(payload.Seeds, func(s Seed) string { return s.Path }),
		Images: unique(payload.Images, func(i *Image) string { return i.Name }),
	}
	var query missingQuery
	for _, tree := range payload.Trees {
		query.Trees = append(query.Trees, tree.sum)
	}
	for _, seed := range payload.Seeds {
		query.Seeds = append(query.Seeds, rawPath(seed.Path))
	}
	for _, image := range payload.Images {
		query.Images = append(query.Images, imageQuery{image.Name, image.Source, image.content.Platform})
	}
	var reply missingReply
	if err := s.post(ctx, routeMissing, query, nil, &reply); err != nil {
		return Payload{}, err
	}
	return Payload{pick(payload.Trees, reply.Trees), pick(payload.Seeds, reply.Seeds), pick(payload.Images, reply.Images)}, nil
}

// Send makes all of a payload exist on the server: Missing, and then SendMissing.
func (s *Sender) Send(ctx context.Context, payload Payload) error {
	missing, err := s.Missing(ctx, payload)
	if err != nil {
		return err
	}
	return s.SendMissing(ctx, missing)
}

// SendMissing sends what Missing returned. If it fails, nothing that a stack uses has changed, and the next call goes
// on from what has arrived.
func (s *Sender) SendMissing(ctx context.Context, missing Payload) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	jobs := []func(context.Context, Payload) error{s.sendFiles, s.sendImages}
	return parallel.Each(jobs, func(send func(context.Context, Payload) error) error {
		if err := send(ctx, missing); err != nil {
			cancel(err)
			return context.Cause(ctx)
		}
		return nil
	})
}

func (s *Sender) report(progress Progress) {
	if s.Progress != nil {
		s.reporting.Lock()
		defer s.reporting.Unlock()
		s.Progress(progress)
	}
}

func unique[T any](items []T, key func(T) string) []T {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool {
		repeated := seen[key(item)]
		seen[key(item)] = true
		return repeated
	})
}

func pick[T any](items []T, positions []int) (picked []T) {
	for i, item := range items {
		if slices.Contains(positions, i) {
			picked = append(picked, item)
		}
	}
	return picked
}

// lazyEngine lets a stack with no images do without an engine.
type lazyEngine struct {
	mu     sync.Mutex
	driver *docker.Driver
}

func (e *lazyEngine) open(connection target.Connection) (_ *docker.Driver, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.driver == nil {
		e.driver, err = docker.New(connection, "", nil)
	}
	return e.driver, err
}

func (e *lazyEngine) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.driver != nil {
		e.driver.Close()
		e.driver = nil
	}
}
