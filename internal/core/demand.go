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

// demandGraph is who uses whom, and what that means for each stack.
type demandGraph struct {
	used   map[*controller][]*controller
	demand map[*controller]demand
}

// projection is how one stack will stand after an operation. The zero value is about no stack.
type projection struct {
	of      *controller
	down    bool
	records map[string]stack.Record
}

func (o projection) uses(r *controller) []stack.Use {
	if r != o.of {
		return r.uses()
	}
	return append(r.manager.usesOf(append(r.oneOffs(), dependingOnOthers(o.records)...)...), r.header().Requires...)
}

func (o projection) isActive(r *controller) bool {
	if r != o.of {
		return r.converging() != nil || r.hasActiveService()
	}
	return len(r.oneOffs()) > 0 || anyActive(o.records)
}

// demandGraph spreads demand from the stacks that were started by hand, so that a ring keeps nothing alive by
// itself. It takes one stack as it will be.
func (m *Manager) demandGraph(then projection) demandGraph {
	c := demandGraph{used: map[*controller][]*controller{}, demand: map[*controller]demand{}}
	for _, r := range m.all() {
		if r == then.of && then.down || r.header().Down && r.converging() == nil || r.open(nil) != nil {
			continue
		}
		c.used[r] = nil
		for _, use := range then.uses(r) {
			if other := r.other(use.Stack); !slices.Contains(c.used[r], other) {
				c.used[r] = append(c.used[r], other)
			}
		}
	}
	var spread func(r *controller, d demand)
	spread = func(r *controller, d demand) {
		if d <= c.demand[r] {
			return
		}
		c.demand[r] = d
		for _, other := range c.used[r] {
			if other.header().OnDemand {
				spread(other, d)
			}
		}
	}
	for r := range c.used {
		switch header := r.header(); {
		case header.OnDemand && !header.Down && !r.isVisited():
		case then.isActive(r):
			spread(r, inUse)
		default:
			spread(r, atRest)
		}
	}
	return c
}

func (c demandGraph) reaches(from, to *controller) bool {
	seen := map[*controller]bool{}
	for queue := []*controller{from}; len(queue) > 0; queue = queue[1:] {
		if r := queue[0]; !seen[r] {
			seen[r], queue = true, append(queue, c.used[r]...)
		}
	}
	return seen[to]
}

// isVisited reports whether someone is at work in the stack with `run` or `intercept`.
func (c *controller) isVisited() bool {
	if len(c.oneOffs()) > 0 {
		return true
	}
	for _, record := range c.state().records {
		if record.Intercept != nil {
			return true
		}
	}
	return false
}

func (c *controller) hasActiveService() bool {
	if len(c.oneOffs()) > 0 {
		return true
	}
	return anyActive(c.state().records)
}

func anyActive(records map[string]stack.Record) bool {
	for _, record := range records {
		if record.Intercept != nil || !record.DoneForGood() && !record.Idle {
			return true
		}
	}
	return false
}

func (c *controller) isUpOnDemand() bool {
	header := c.header()
	return header.OnDemand && !header.Down
}

// fate says whether a stack that is up on demand should stop or go, or is "".
func (c demandGraph) fate(r *controller) Kind {
	switch {
	case c.demand[r] == unwanted:
		return Down
	case c.demand[r] == atRest && r.hasActiveService():
		return Stop
	}
	return ""
}

// planDepartures shows which of the stacks that one has used will follow it.
func (m *Manager) planDepartures(used []*controller, then projection) (steps []plan.ResourceStep) {
	c := m.demandGraph(then)
	for _, other := range used {
		step := plan.ResourceStep{Kind: plan.Stack, Name: other.header().Name}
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
func (c *controller) departure() (kind Kind, turn bool) {
	if !c.isUpOnDemand() || !c.state().open { // one that cannot be opened has not been counted
		return "", false
	}
	graph := c.manager.demandGraph(projection{})
	if kind = graph.fate(c); kind == "" {
		return "", false
	}
	for user, used := range graph.used {
		if slices.Contains(used, c) && (user.hasActiveService() || user.converging() != nil) && !graph.reaches(c, user) {
			return kind, false
		}
	}
	return kind, true
}

func departureRequest(kind Kind) Request { return Request{Kind: kind, Cause: "its last user has gone"} }

// dismiss sees off the stacks that have lost their last user, so that they are gone when the command returns.
func (op *operation) dismiss(ctx context.Context, used []*controller) {
	_ = parallel.Each(used, func(other *controller) error { // each reports for itself
		if kind, _ := other.departure(); kind == "" && other.leaving() == nil {
			return nil
		}
		name := other.header().Name
		t := op.journal.Add(stack.Task{Name: "stack " + name, Stack: name})
		t.Progress("leaving with its last user")
		err := other.awaitDeparture(ctx)
		if t.Settle(err, map[bool]string{true: "down", false: "stopped"}[other.header().Down]) != nil && ctx.Err() == nil {
			op.journal.Warn(fmt.Sprintf("the stack %s could not leave (%v); `tutti -p %s down` tries again", name, err, name))
		}
		return nil
	})
}

// leaving returns the operation with which the stack departs, or nil.
func (c *controller) leaving() *operation {
	if op := c.converging(); op != nil && op.departs {
		return op
	}
	return nil
}

func (c *controller) awaitDeparture(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 5*stack.DefaultDeadline, errors.New("it is taking too long"))
	defer cancel()
	for {
		changedAny := c.manager.anyChange.Wait()
		kind, turn := c.departure()
		op := c.leaving()
		if op == nil && turn {
			op = c.beginUnasked(departureRequest(kind))
		}
		if op == nil && kind == "" {
			return nil
		}
		if op != nil {
			changedAny = op.done
		}
		select {
		case <-changedAny:
			if op != nil && op.ownError != nil {
				return op.ownError
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// checkUsers keeps `down` from pulling a stack, or some of its services, from under those that use them.
func (c *controller) checkUsers(request Request) error {
	var going map[string]bool
	if e := c.endingOf(request); len(e.Services) > 0 {
		going = set(e.Services)
	} else if len(e.Spared) > 0 {
		if going = set(slices.DeleteFunc(c.presentServices(), func(name string) bool { return !e.Covers(name) })); len(going) == 0 {
			return nil
		}
	}
	if users := c.users(going); len(users) > 0 {
		return stack.Invalidf("%s; take those down first, or pass --yes to go ahead", c.usedBy(users))
	}
	return nil
}

func (c *controller) usedBy(users []string) string {
	return "the stack " + c.header().Name + " is used by " + text.List(users)
}

// users names the stacks that use some of this one's services, or with none given any part of it.
func (c *controller) users(going map[string]bool) (users []string) {
	if c.header().Down {
		return nil
	}
	name, then := c.header().Name, projection{}
	if len(going) == 0 {
		then = projection{of: c, down: true}
	}
	graph := c.manager.demandGraph(then)
	for user, used := range graph.used {
		concerned := slices.ContainsFunc(user.uses(), func(use stack.Use) bool { return use.Stack == name && (len(going) == 0 || going[use.Service]) })
		if graph.demand[user] != unwanted && slices.Contains(used, c) && concerned {
			users = append(users, user.header().Name)
		}
	}
	slices.Sort(users)
	return users
}
