package core

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"time"

	"tutti/internal/host/home"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

var tokenShape = regexp.MustCompile(`^[a-z0-9]{8,64}$`)

// InterceptName is the name of the one-off instance in which `intercept` runs its command.
func InterceptName(project, service string) string { return project + "-" + service + "-intercept" }

func (r *runner) checkIntercept(request Request) error {
	if len(request.Services) != 1 || !tokenShape.MatchString(request.Token) {
		return stack.Invalidf("an interception takes one service and a token")
	}
	name := request.Services[0]
	switch record := r.record(name); {
	case request.Kind == Release:
	case r.offered(name) == nil:
		return stack.Invalidf("%s has not been started, so there is nothing to take over; `tutti up -d %s` starts it", name, name)
	case record.Spec.Provider != nil:
		return stack.Invalidf("%s is a resource, which only its provider runs; `tutti env %s` prints how to reach it", name, name)
	case record.Spec.IsJob():
		return stack.Invalidf("%s is a job; `tutti env %s` prints the environment to run it with", name, name)
	case record.Intercept != nil && record.Intercept.Token != request.Token && r.lease(record.Intercept.Token).Held():
		return stack.Invalidf("%s is already intercepted; end that `tutti intercept` first", name)
	}
	return nil
}

// checkNotIntercepted refuses to start what someone else runs.
func (r *runner) checkNotIntercepted(services []string) error {
	for _, name := range services {
		if r.record(name).Intercept != nil {
			return stack.Invalidf("%s is intercepted, so tutti does not run it; it comes back when `tutti intercept` ends", name)
		}
	}
	return nil
}

func (r *runner) lease(token string) home.Lease { return r.engine.home.Lease(r.id, token) }

func (op *operation) intercept(ctx context.Context) error {
	if err := cmp.Or(op.refresh(ctx), op.checkIntercept(op.request)); err != nil {
		return err
	}
	name, token := op.request.Services[0], op.request.Token
	spec, t := op.record(name).Spec, op.addTask(stack.Task{Name: name, Service: name})
	note := func(detours []stack.Detour) error {
		return op.write(func(w *writer) {
			w.changeRecord(name, func(r *stack.Record) {
				r.Intercept, r.Failure = &stack.Interception{Token: token, Detours: detours}, nil
			})
		})
	}
	if err := cmp.Or(op.endInterceptor(ctx, spec, t), note(nil)); err != nil {
		return t.settle(err, "")
	}
	removal := target.Removal{Service: spec, Instances: op.view.Replicas(name), Grace: op.request.Grace, Reporter: t.reporter()}
	detours, err := op.target.Divert(ctx, target.Diversion{Project: op.snapshot().Project, Removal: removal, Ports: op.request.Ports})
	if err != nil {
		return t.settle(err, "")
	}
	for i, detour := range detours {
		// Most servers take PORT, and one that reads no variable loses nothing by it.
		if _, set := spec.Variables()["PORT"]; detour.Variable == "" && len(detours) == 1 && (!set || detour.Port != detour.Usual) {
			detours[i].Variable = "PORT"
		}
	}
	if spec.Kind() == stack.Container && len(detours) > 0 {
		if route, _ := op.target.HostRoute(ctx); route != (target.HostRoute{}) { // an error comes again below
			op.notice(stack.Notice{Service: name, Message: "the engine does not run directly on this Linux machine, so containers that call it by name do not reach your program"})
		}
	}
	op.events.add(stack.Instance{Service: name, Name: name, Kind: spec.Kind()}, time.Now(), "intercept")
	return t.settle(cmp.Or(note(detours), op.bridge(ctx, true, op.warn)), "intercepted")
}

// endInterceptor ends what is left of the command that a killed `intercept` had started.
func (op *operation) endInterceptor(ctx context.Context, spec *stack.Service, t *task) error {
	name := InterceptName(op.snapshot().Name, spec.Name)
	left := slices.DeleteFunc(op.view.All(), func(i stack.Instance) bool { return !i.OneOff || i.Name != name })
	if len(left) == 0 {
		return nil
	}
	return op.target.Remove(ctx, target.Removal{Service: spec, Instances: left, Grace: new(min(spec.StopGrace(), 2*time.Second)), Reporter: t.reporter()})
}

// release gives an intercepted service back, with whatever has changed meanwhile.
func (op *operation) release(ctx context.Context) error {
	if err := op.refresh(ctx); err != nil {
		return err
	}
	name, token := op.request.Services[0], op.request.Token
	record := op.record(name)
	if stack.Value(record.Intercept).Token != token {
		return nil
	}
	t := op.addTask(stack.Task{Name: "interception of " + name})
	if err := t.settle(cmp.Or(op.endInterceptor(ctx, record.Spec, t), op.target.Undivert(ctx, name)), "ended"); err != nil {
		return err
	}
	if err := op.write(func(w *writer) {
		w.changeRecord(name, func(r *stack.Record) { r.Intercept, r.Pending, r.Held = nil, !r.Idle, !r.Idle })
	}); err != nil {
		return err
	}
	op.events.add(stack.Instance{Service: name, Name: name, Kind: record.Spec.Kind()}, time.Now(), "release")
	if record.Idle { // it was stopped, and stays so
		return cmp.Or(op.bridge(ctx, false, op.warn), op.target.Stop(ctx, target.Removal{Service: record.Spec, Reporter: t.reporter()}))
	}
	return op.apply(ctx, op.stackOf(map[string]*stack.Service{name: record.Spec}), plan.Options{NoRecreate: record.Digest == ""}, nil)
}

// abandoned asks for the release of a service whose `intercept` has died, and watches the ones that live.
func (r *runner) abandoned() (request Request) {
	intercepted := map[string]string{}
	r.mu.Lock()
	for name, record := range r.records {
		if record.Intercept != nil {
			intercepted[name] = record.Intercept.Token
		}
	}
	r.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(intercepted)) {
		token := intercepted[name]
		if lease := r.lease(token); !lease.Held() {
			request = Request{Kind: Release, Services: []string{name}, Token: token, Cause: "`tutti intercept` has ended"}
		} else if _, watched := r.watched.LoadOrStore(token, true); !watched {
			go func() {
				lease.AwaitEnd()
				r.watched.Delete(token)
				r.changed.Fire()
			}()
		}
	}
	return request
}
