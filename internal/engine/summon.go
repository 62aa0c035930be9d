package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/plan"
	"tutti/internal/proc"
	"tutti/internal/stack"
)

// Need is a stack that starts on demand, as the command has loaded it.
type Need struct {
	Stack *stack.Stack `json:"stack"`
	// FileEnv holds the variables of its .env. It is never stored.
	FileEnv proc.Env `json:"file_env,omitempty"`

	// movable is set where no one has chosen its ports.
	movable bool
}

// summons is an operation's call for another stack. err is final once done has closed.
type summons struct {
	done chan struct{}
	err  error
}

// summonError says why a stack that is needed is not up.
type summonError struct {
	stack, reason string
	causes        []stack.Cause
}

func (e *summonError) Error() string {
	return fmt.Sprintf("the stack %s, which it needs, is not up: %s", e.stack, e.reason)
}

// usesOfNeed returns what a stack that is to be summoned needs in turn.
func (op *operation) usesOfNeed(name string) []stack.Use {
	if name == op.snapshot().Name {
		return slices.Concat(stack.Value(op.request.Stack).Requires, op.snapshot().Requires, op.borrowed)
	}
	if need := op.request.Needs[name].Stack; need != nil {
		return need.Uses()
	}
	return op.neighbour(name).uses()
}

// summonAll starts, side by side, all the stacks that the operation needs, however indirectly. They do not
// summon each other, so that none waits for the end of another's operation in a ring.
func (op *operation) summonAll(ctx context.Context, needs map[string]Need) {
	ctx, op.stopSummoning = context.WithCancel(ctx)
	services := map[string][]string{}
	for _, user := range append(slices.Collect(maps.Keys(needs)), op.snapshot().Name) {
		for _, use := range append(op.usesOfNeed(user), op.uses()...) {
			if use.Service != "" && !slices.Contains(services[use.Stack], use.Service) {
				services[use.Stack] = append(services[use.Stack], use.Service)
			}
		}
	}
	for name := range needs {
		op.summonses[name] = &summons{done: make(chan struct{})}
	}
	for _, name := range slices.Sorted(maps.Keys(needs)) {
		s, t := op.summonses[name], op.addTask(stack.Task{Name: "stack " + name})
		go func() {
			defer close(s.done)
			if s.err = op.awaitSupport(ctx, name, stack.Value(needs[name].Stack).Requires); s.err != nil {
				t.end(stack.OutcomeSkipped, "")
				return
			}
			s.err = t.settle(op.summon(ctx, op.neighbour(name), needs[name], services[name], t), "up")
		}()
	}
}

// awaitSupport waits for the stacks that one requires, which may hold its external networks, except for those
// that need it in turn.
func (op *operation) awaitSupport(ctx context.Context, name string, requires []stack.Use) error {
	needed := func(name string) (names []string) {
		for _, use := range op.usesOfNeed(name) {
			names = append(names, use.Stack)
		}
		return names
	}
	for _, use := range requires {
		s := op.summonses[use.Stack]
		if s == nil || use.Service != "" || stack.Reach([]string{use.Stack}, needed)[name] {
			continue
		}
		select {
		case <-s.done:
			if s.err != nil {
				return s.err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// resting returns the stacks that stopped with this one, and have to start with it.
func (op *operation) resting(ctx context.Context) map[string]Need {
	needs := map[string]Need{}
	for _, other := range op.lookAround(ctx, op.uses()) {
		// A shared server, which has no folder, is its resources' to start.
		if header := other.snapshot(); header.OnDemand && !header.Down && header.Dir != "" && !other.hasActiveService() {
			needs[header.Name] = Need{}
		}
	}
	return needs
}

// awaitSummonses ends an operation's calls for other stacks, and adds their failures to its own.
func (op *operation) awaitSummonses(own error) error {
	if op.stopSummoning == nil {
		return own
	}
	if own != nil {
		op.stopSummoning()
	}
	defer op.stopSummoning()
	for _, name := range slices.Sorted(maps.Keys(op.summonses)) {
		s := op.summonses[name]
		<-s.done
		if failed, ok := errors.AsType[*summonError](s.err); ok && failed.stack == name && len(failed.causes) > 0 {
			op.change(func(state *stack.Operation) {
				diagnosis := stack.Value(state.Diagnosis)
				diagnosis.Causes = slices.Concat(failed.causes, diagnosis.Causes)
				state.Diagnosis = &diagnosis
			})
		}
		own = cmp.Or(own, s.err)
	}
	return own
}

// summon returns when another stack is up. It never supersedes what that stack is doing, and changes nothing of
// one that is up already.
func (op *operation) summon(ctx context.Context, other *runner, need Need, services []string, t *task) error {
	var asked *operation
	for {
		if current := other.converging(); current != nil {
			if err := current.relay(ctx, t); err != nil {
				if current == asked && op.ctx.Err() != nil {
					asked.withdraw(asked.id)
				}
				return err
			}
			continue
		}
		header := other.snapshot()
		if !header.Down {
			if err := other.observe(ctx, nil); err != nil {
				return &summonError{stack: header.Name, reason: err.Error()}
			}
		}
		request, lacking := other.wayUp(need, services)
		switch {
		case other.converging() != nil:
			continue
		case !lacking:
			return nil
		case asked != nil:
			return other.explainAbsence(ctx, asked)
		}

		request.ID, request.Cause, request.Env, request.WaitTimeout = newID(), "the stack "+op.snapshot().Name+" needs it", op.request.Env, op.request.WaitTimeout
		request.AutoPorts = request.AutoPorts || op.request.AutoPorts
		var ahead *operation
		err := other.admit(ctx, Ref{Name: header.Name, Connection: op.nearby.Load(), HostOnly: request.Stack != nil && !request.Stack.HasContainers()}, &request)
		if err == nil {
			asked, ahead, err = other.begin(request, true)
		}
		if err != nil {
			return &summonError{stack: header.Name, reason: err.Error()}
		}
		if ahead != nil && isClosed(ahead.converged) {
			select {
			case <-ahead.done:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}
}

// wayUp reports whether some services that others need are lacking, and how to have them. Of a stack that
// someone started by hand, it asks for no more than those, as they are.
func (r *runner) wayUp(need Need, services []string) (request Request, lacking bool) {
	header, status := r.snapshot(), r.status(false)
	missing := slices.DeleteFunc(slices.Clone(services), func(name string) bool { return r.verdict(name).State.OK() })
	anyUp := slices.ContainsFunc(status.Services, func(s ServiceStatus) bool { return s.State.OK() })
	if !header.Down && len(missing) == 0 && (status.OK || !header.OnDemand && anyUp) {
		return request, false
	}
	startable := !header.Down && !slices.ContainsFunc(missing, func(name string) bool { return len(r.view.Replicas(name)) == 0 })
	if need.Stack == nil {
		return Request{Kind: Start}, true
	}
	if startable && !header.OnDemand {
		return Request{Kind: Start, Services: missing}, true
	}
	request = Request{Kind: Up, Stack: need.Stack, Dir: need.Stack.Dir, FileEnv: need.FileEnv, BuildEnv: need.FileEnv, AutoPorts: need.movable, IgnoreOrphans: true}
	if !header.Down && !header.OnDemand {
		request.Stack, request.Plan.NoRecreate = need.Stack.Only(missing), true
	}
	return request, true
}

func (r *runner) explainAbsence(ctx context.Context, asked *operation) error {
	name, status := r.snapshot().Name, r.status(false)
	var troubled []string
	for _, service := range status.Services {
		if service.troubled() {
			troubled = append(troubled, service.Name)
		}
	}
	failed := &summonError{stack: name, reason: "something else has stopped it"}
	if asked.ownError != nil {
		failed.reason = asked.ownError.Error()
	}
	if _, diagnosed := errors.AsType[*failedError](asked.ownError); !diagnosed {
		return failed
	}
	failed.causes = r.diagnose(ctx, status, troubled, nil).Causes
	for i := range failed.causes {
		cause := &failed.causes[i]
		if cause.Next = "tutti -p " + name + " why"; cause.Instance != "" {
			cause.Next = "tutti -p " + name + " logs " + cause.Service
		}
		cause.Service, cause.Blocked = name+"/"+cause.Service, nil
	}
	return failed
}

// converging returns the operation that is still at work on the stack's own services, or nil.
func (r *runner) converging() *operation {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current == nil || isClosed(r.current.converged) {
		return nil
	}
	return r.current
}

// relay shows an operation's progress on a task of another's, until its own services are done with.
func (op *operation) relay(ctx context.Context, t *task) error {
	following, stop := context.WithCancel(ctx)
	var follower sync.WaitGroup
	follower.Go(func() {
		_ = op.follow(following, true, func(report stack.Operation) error { // it ends with stop
			for _, state := range report.Tasks {
				if state.Outcome != stack.OutcomeSucceeded && state.Detail != "" {
					t.progress(state.Name + ": " + state.Detail)
				}
			}
			return nil
		})
	})
	defer follower.Wait()
	defer stop()
	select {
	case <-op.converged:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// planSummonses shows the stacks that an `up` would start, and what it would wait for.
func (r *runner) planSummonses(request Request) (steps []plan.ResourceStep, notices []stack.Notice) {
	for _, name := range slices.Sorted(maps.Keys(request.Needs)) {
		if _, lacking := r.neighbour(name).wayUp(request.Needs[name], nil); lacking && !request.Plan.NoStart {
			steps = append(steps, plan.ResourceStep{Kind: plan.Stack, Name: name, Action: plan.Start, Reason: "it is needed, and is not up"})
		}
	}
	for _, name := range request.Stack.Names() {
		if h, hindered := r.hindrance(request.Stack.Services[name]); hindered && request.Needs[h.Stack].Stack == nil {
			notices = append(notices, stack.Notice{Service: name, Message: "it will wait for " + h.String()})
		}
	}
	return steps, notices
}

// surveyable leaves out the external networks and volumes, which a required stack that is down may yet bring.
func (r *runner) surveyable(wanted *stack.Stack, request Request) *stack.Stack {
	if !slices.ContainsFunc(wanted.Requires, func(use stack.Use) bool {
		return request.Needs[use.Stack].Stack != nil && r.neighbour(use.Stack).snapshot().Down
	}) {
		return wanted
	}
	wanted = cloneStack(wanted)
	for _, service := range wanted.Services {
		service.Networks, service.Volumes = maps.Clone(service.Networks), maps.Clone(service.Volumes)
		maps.DeleteFunc(service.Networks, func(_ string, n types.NetworkConfig) bool { return bool(n.External) })
		maps.DeleteFunc(service.Volumes, func(_ string, v types.VolumeConfig) bool { return bool(v.External) })
	}
	return wanted
}
