// Package images builds, pulls and pushes the images of a file on request. That touches no stack, so it needs no daemon.
package images

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/docker"
)

// Engine is where the work is done.
type Engine = docker.Driver

// Work is what is done to each image.
type Work struct {
	// Limit bounds the images that are worked on at once. 0 leaves that to tutti.
	Limit int
	// Builds is set where the progress is a builder's output.
	Builds bool

	wants func(*stack.Service) bool
	// do returns how it ended.
	do func(ctx context.Context, engine *docker.Driver, service *stack.Service, progress func(string)) (string, error)
	// basesOf, if set, lists the images that have to be done before a service's.
	basesOf func(*stack.Service) []string
}

// Result says what has become of one image.
type Result struct {
	Service string `json:"service"`
	Image   string `json:"image"`
	Result  string `json:"result"`
	Error   string `json:"error,omitempty"`
	// Failure is set with Error.
	Failure *stack.Failure `json:"-"`
}

// Select lists the first service of each image that is concerned, after those that its build starts from.
func (w Work) Select(wanted *stack.Stack) (selected []*stack.Service, err error) {
	order, cycle := stack.Order(wanted.Names(), func(name string) []string { return wanted.Services[name].Bases() })
	if cycle != nil {
		return nil, stack.Invalidf("these builds start from each other's images: %s", strings.Join(cycle, " → "))
	}
	type image struct{ name, platform string }
	seen := map[image]bool{}
	for _, name := range order {
		service := wanted.Services[name]
		if key := (image{stack.ImageName(service.Image), service.Compose.Platform}); service.Image != "" && w.wants(service) && !seen[key] {
			seen[key], selected = true, append(selected, service)
		}
	}
	return selected, nil
}

// Run works on the selected images side by side, and tells say how each is getting on, by its index.
func (w Work) Run(ctx context.Context, engine *docker.Driver, selected []*stack.Service, say func(i int, outcome stack.Outcome, detail string)) []Result {
	results, done, slots := make([]Result, len(selected)), make([]chan struct{}, len(selected)), make(chan struct{}, cmp.Or(w.Limit, target.ImagesAtOnce))
	for i := range done {
		done[i] = make(chan struct{})
	}
	do := func(i int) (string, error) {
		for j, earlier := range selected[:i] {
			if w.basesOf == nil || !slices.Contains(w.basesOf(selected[i]), stack.ImageName(earlier.Image)) {
				continue
			}
			if <-done[j]; results[j].Failure != nil { // it would start from an older image of that name
				return "", &stack.Failure{Reason: "it is built from the image of " + earlier.Name + ", which has failed"}
			}
		}
		slots <- struct{}{}
		defer func() { <-slots }()
		if err := context.Cause(ctx); err != nil {
			return "", err
		}
		return w.do(ctx, engine, selected[i], func(line string) { say(i, stack.OutcomeRunning, line) })
	}
	var group sync.WaitGroup
	for i, service := range selected {
		group.Go(func() {
			defer close(done[i])
			result := &results[i]
			result.Service, result.Image = service.Name, service.Image
			var err error
			if result.Result, err = do(i); err == nil {
				say(i, stack.OutcomeSucceeded, result.Result)
				return
			}
			result.Result, result.Error, result.Failure = "failed", stack.Reason(err), &stack.Failure{Reason: stack.Reason(err)}
			errors.As(err, &result.Failure)
			say(i, stack.OutcomeFailed, result.Error)
		})
	}
	group.Wait()
	return results
}
