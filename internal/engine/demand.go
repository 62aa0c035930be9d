package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tutti/internal/parallel"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// demand is how much a stack is wanted. One that started on demand follows the best of its users.
type demand int

const (
	unwanted demand = iota
	atRest          // its users are stopped, and may be started again without their files
	inUse
)

// census is who uses whom, and what that means for each stack.
type census struct {
	used   map[*runner][]*runner
	demand map[*runner]demand
}

// takeCensus spreads demand from the stacks that were started by hand, so that a ring keeps nothing alive by
// itself. It leaves out one stack, if that is not nil.
func (e *Engine) takeCensus(without *runner) census {
	c := census{used: map[*runner][]*runner{}, demand: map[*runner]demand{}}
	for _, r := range e.all() {
		if r == without || r.snapshot().Down && r.converging() == nil || r.open(nil) != nil {
			continue
		}
		c.used[r] = nil
		for _, use := range r.uses() {
			if other := r.neighbour(use.Stack); !slices.Contains(c.used[r], other) {
				c.used[r] = append(c.used[r], other)
			}
		}
	}
	var spread func(r *runner, d demand)
	spread = func(r *runner, d demand) {
		if d <= c.demand[r] {
			return
		}
		c.demand[r] = d
		for _, other := range c.used[r] {
			if other.snapshot().OnDemand {
				spread(other, d)
			}
		}
	}
	for r := range c.used {
		switch header := r.snapshot(); {
		case header.OnDemand && !header.Down && !r.isVisited():
		case r.converging() != nil || r.hasActiveService():
			spread(r, inUse)
		default:
			spread(r, atRest)
		}
	}
	return c
}

func (c census) reaches(from, to *runner) bool {
	seen := map[*runner]bool{}
	for queue := []*runner{from}; len(queue) > 0; queue = queue[1:] {
		if r := queue[0]; !seen[r] {
			seen[r], queue = true, append(queue, c.used[r]...)
		}
	}
	return seen[to]
}

// isVisited reports whether someone is at work in the stack with `run` or `intercept`.
func (r *runner) isVisited() bool {
	if len(r.guests()) > 0 {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, record := range r.records {
		if record.Intercept != nil {
			return true
		}
	}
	return false
}

func (r *runner) hasActiveService() bool {
	if r.isVisited() {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, record := range r.records {
		if !record.DoneForGood() && !record.Idle {
			return true
		}
	}
	return false
}

// departure says whether a stack that started on demand should now stop or go, and whether its turn has come:
// its users go first, unless they are in a ring with it.
func (r *runner) departure() (kind Kind, turn bool) {
	if header := r.snapshot(); !header.OnDemand || header.Down {
		return "", false
	}
	c := r.engine.takeCensus(nil)
	switch {
	case c.demand[r] == unwanted:
		kind = Down
	case c.demand[r] == atRest && r.hasActiveService():
		kind = Stop
	default:
		return "", false
	}
	for user, used := range c.used {
		if slices.Contains(used, r) && (user.hasActiveService() || user.converging() != nil) && !c.reaches(r, user) {
			return kind, false
		}
	}
	return kind, true
}

func departureRequest(kind Kind) Request { return Request{Kind: kind, Cause: "its last user has gone"} }

// dismiss sees off the stacks that have lost their last user, so that they are gone when the command returns.
func (op *operation) dismiss(ctx context.Context, used []*runner) {
	_ = parallel.Each(used, func(other *runner) error { // each reports for itself
		if kind, _ := other.departure(); kind == "" && other.leaving() == nil {
			return nil
		}
		name := other.snapshot().Name
		t := op.addTask(stack.Task{Name: stackTask + name})
		t.progress("leaving with its last user")
		err := other.awaitDeparture(ctx)
		if t.settle(err, map[bool]string{true: "down", false: "stopped"}[other.snapshot().Down]) != nil && ctx.Err() == nil {
			op.warn(fmt.Sprintf("the stack %s could not leave (%v); `tutti -p %s down` tries again", name, err, name))
		}
		return nil
	})
}

// leaving returns the operation with which the stack departs, or nil.
func (r *runner) leaving() *operation {
	if op := r.converging(); op != nil && op.departs {
		return op
	}
	return nil
}

func (r *runner) awaitDeparture(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 5*stack.DefaultDeadline, errors.New("it is taking too long"))
	defer cancel()
	for {
		stirred := r.engine.stirred.Wait()
		kind, turn := r.departure()
		op := r.leaving()
		if op == nil && turn {
			op = r.volunteer(departureRequest(kind))
		}
		if op == nil && kind == "" {
			return nil
		}
		if op != nil {
			stirred = op.done
		}
		select {
		case <-stirred:
			if op != nil && op.ownError != nil {
				return op.ownError
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// checkUsers keeps `down` from pulling a stack, or some of its services, from under those that use them.
func (r *runner) checkUsers(request Request) error {
	if request.Yes || r.snapshot().Down {
		return nil
	}
	name, going := r.snapshot().Name, stack.Reach(request.Services, dependents(r.allRecords(), func(bool) bool { return true }))
	var users []string
	without := r
	if len(going) > 0 {
		without = nil
	}
	c := r.engine.takeCensus(without)
	for user, used := range c.used {
		concerned := slices.ContainsFunc(user.uses(), func(use stack.Use) bool { return use.Stack == name && (len(going) == 0 || going[use.Service]) })
		if c.demand[user] != unwanted && slices.Contains(used, r) && concerned {
			users = append(users, user.snapshot().Name)
		}
	}
	if len(users) == 0 {
		return nil
	}
	slices.Sort(users)
	return stack.Invalidf("the stack %s is used by %s; take those down first, or pass --yes to go ahead", name, text.List(users))
}
