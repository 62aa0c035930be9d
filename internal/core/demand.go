package core

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tutti/internal/parallel"
	"tutti/internal/plan"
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

// outlook is how one stack will stand after an operation. The zero value is about no stack.
type outlook struct {
	of      *runner
	down    bool
	records map[string]stack.Record
}

func (o outlook) uses(r *runner) []stack.Use {
	if r != o.of {
		return r.uses()
	}
	return append(r.engine.usesOf(append(r.guests(), dependingOnOthers(o.records)...)...), r.snapshot().Requires...)
}

func (o outlook) isActive(r *runner) bool {
	if r != o.of {
		return r.converging() != nil || r.hasActiveService()
	}
	return len(r.guests()) > 0 || anyActive(o.records)
}

// takeCensus spreads demand from the stacks that were started by hand, so that a ring keeps nothing alive by
// itself. It takes one stack as it will be.
func (e *Engine) takeCensus(then outlook) census {
	c := census{used: map[*runner][]*runner{}, demand: map[*runner]demand{}}
	for _, r := range e.all() {
		if r == then.of && then.down || r.snapshot().Down && r.converging() == nil || r.open(nil) != nil {
			continue
		}
		c.used[r] = nil
		for _, use := range then.uses(r) {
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
		case then.isActive(r):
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
	if len(r.guests()) > 0 {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return anyActive(r.records)
}

func anyActive(records map[string]stack.Record) bool {
	for _, record := range records {
		if record.Intercept != nil || !record.DoneForGood() && !record.Idle {
			return true
		}
	}
	return false
}

func (r *runner) isUpOnDemand() bool {
	header := r.snapshot()
	return header.OnDemand && !header.Down
}

// fate says whether a stack that is up on demand should stop or go, or is "".
func (c census) fate(r *runner) Kind {
	switch {
	case c.demand[r] == unwanted:
		return Down
	case c.demand[r] == atRest && r.hasActiveService():
		return Stop
	}
	return ""
}

// planDepartures shows which of the stacks that one has used will follow it.
func (e *Engine) planDepartures(used []*runner, then outlook) (steps []plan.ResourceStep) {
	c := e.takeCensus(then)
	for _, other := range used {
		step := plan.ResourceStep{Kind: plan.Stack, Name: other.snapshot().Name}
		switch fate := c.fate(other); {
		case !other.isUpOnDemand() || fate == "":
			continue
		case fate == Down:
			step.Action, step.Reason = plan.Remove, "it leaves with its last user, and "+plan.KeepsData
		default:
			step.Action, step.Reason = plan.Stop, "it stops with its last user"
		}
		steps = append(steps, step)
	}
	slices.SortFunc(steps, func(a, b plan.ResourceStep) int { return strings.Compare(a.Name, b.Name) })
	return steps
}

// departure says whether a stack that started on demand should now stop or go, and whether its turn has come:
// its users go first, unless they are in a ring with it.
func (r *runner) departure() (kind Kind, turn bool) {
	if !r.isUpOnDemand() {
		return "", false
	}
	c := r.engine.takeCensus(outlook{})
	if kind = c.fate(r); kind == "" {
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
	going := stack.Reach(request.Services, dependents(r.allRecords(), always))
	if e := r.toTakeDown(request); len(e.spared) > 0 {
		if going = set(slices.DeleteFunc(r.presentServices(), func(name string) bool { return !e.covers(name) })); len(going) == 0 {
			return nil
		}
	}
	if users := r.users(going); len(users) > 0 {
		return stack.Invalidf("%s; take those down first, or pass --yes to go ahead", r.usedBy(users))
	}
	return nil
}

func (r *runner) usedBy(users []string) string {
	return "the stack " + r.snapshot().Name + " is used by " + text.List(users)
}

// users names the stacks that use some of this one's services, or with none given any part of it.
func (r *runner) users(going map[string]bool) (users []string) {
	if r.snapshot().Down {
		return nil
	}
	name, then := r.snapshot().Name, outlook{}
	if len(going) == 0 {
		then = outlook{of: r, down: true}
	}
	c := r.engine.takeCensus(then)
	for user, used := range c.used {
		concerned := slices.ContainsFunc(user.uses(), func(use stack.Use) bool { return use.Stack == name && (len(going) == 0 || going[use.Service]) })
		if c.demand[user] != unwanted && slices.Contains(used, r) && concerned {
			users = append(users, user.snapshot().Name)
		}
	}
	slices.Sort(users)
	return users
}
