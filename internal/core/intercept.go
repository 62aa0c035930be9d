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

func (c *controller) checkIntercept(request Request) error {
	if len(request.Services) != 1 || !tokenShape.MatchString(request.Token) {
		return stack.Invalidf("an interception takes one service and a token")
	}
	name := request.Services[0]
	switch record := c.record(name); {
	case request.Kind == Release:
	case c.offered(name) == nil:
		return stack.Invalidf("%s has not been started, so there is nothing to take over; `tutti up -d %s` starts it", name, name)
	case record.Spec.Provider != nil:
		return stack.Invalidf("%s is a resource, which only its provider runs; `tutti env %s` prints how to reach it", name, name)
	case record.Spec.IsJob():
		return stack.Invalidf("%s is a job; `tutti env %s` prints the environment to run it with", name, name)
	case record.Intercept != nil && record.Intercept.Token != request.Token && c.lease(record.Intercept.Token).Held():
		return stack.Invalidf("%s is already intercepted; end that `tutti intercept` first", name)
	}
	return nil
}

// checkNotIntercepted refuses to start what someone else runs.
func (c *controller) checkNotIntercepted(services []string) error {
	for _, name := range services {
		if c.record(name).Intercept != nil {
			return stack.Invalidf("%s is intercepted, so tutti does not run it; it comes back when `tutti intercept` ends", name)
		}
	}
	return nil
}

func (c *controller) lease(token string) home.Lease { return c.manager.home.Lease(c.id, token) }

func (op *operation) intercept(ctx context.Context) error {
	if err := cmp.Or(op.stack.refresh(ctx), op.stack.checkIntercept(op.request)); err != nil {
		return err
	}
	name, token := op.request.Services[0], op.request.Token
	spec, t := op.stack.record(name).Spec, op.addTask(stack.Task{Name: name, Service: name})
	note := func(detours []stack.Detour) error {
		return op.stack.write(func(w *writer) {
			w.changeRecord(name, func(r *stack.Record) {
				r.Intercept, r.Failure = &stack.Interception{Token: token, Detours: detours}, nil
			})
		})
	}
	if err := cmp.Or(op.endInterceptor(ctx, spec, t), note(nil)); err != nil {
		return t.settle(err, "")
	}
	removal := target.Removal{Service: spec, Instances: op.stack.view.Replicas(name), Grace: op.request.Grace, Reporter: t.reporter()}
	detours, err := op.stack.target.(target.Diverter).Divert(ctx, target.Diversion{Project: op.stack.header().Project, Removal: removal, Ports: op.request.Ports})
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
		if route, _ := op.stack.hostRoute(ctx); route != (target.HostRoute{}) { // an error comes again below
			op.notice(stack.Notice{Service: name, Message: "the engine does not run directly on this Linux machine, so containers that call it by name do not reach your program"})
		}
	}
	op.stack.events.add(stack.Instance{Service: name, Name: name, Kind: spec.Kind()}, time.Now(), "intercept")
	return t.settle(cmp.Or(note(detours), op.stack.bridge(ctx, true, op.warn)), "intercepted")
}

// endInterceptor ends what is left of the command that a killed `intercept` had started.
func (op *operation) endInterceptor(ctx context.Context, spec *stack.Service, t *task) error {
	name := InterceptName(op.stack.header().Name, spec.Name)
	left := slices.DeleteFunc(op.stack.view.All(), func(i stack.Instance) bool { return !i.OneOff || i.Name != name })
	if len(left) == 0 {
		return nil
	}
	return op.stack.target.End(ctx, target.Removal{Action: plan.Remove, Service: spec, Instances: left, Grace: new(min(spec.StopGrace(), 2*time.Second)), Reporter: t.reporter()})
}

// release gives an intercepted service back, with whatever has changed meanwhile.
func (op *operation) release(ctx context.Context) error {
	if err := op.stack.refresh(ctx); err != nil {
		return err
	}
	name, token := op.request.Services[0], op.request.Token
	record := op.stack.record(name)
	if stack.Value(record.Intercept).Token != token {
		return nil
	}
	t := op.addTask(stack.Task{Name: "interception of " + name})
	if err := t.settle(cmp.Or(op.endInterceptor(ctx, record.Spec, t), op.stack.target.(target.Diverter).Undivert(ctx, name)), "ended"); err != nil {
		return err
	}
	if err := op.stack.write(func(w *writer) {
		w.changeRecord(name, func(r *stack.Record) { r.Intercept, r.Pending, r.Held = nil, !r.Idle, !r.Idle })
	}); err != nil {
		return err
	}
	op.stack.events.add(stack.Instance{Service: name, Name: name, Kind: record.Spec.Kind()}, time.Now(), "release")
	if record.Idle { // it was stopped, and stays so
		return cmp.Or(op.stack.bridge(ctx, false, op.warn), op.stack.target.End(ctx, target.Removal{Action: plan.Stop, Service: record.Spec, Reporter: t.reporter()}))
	}
	return op.apply(ctx, op.stack.stackOf(map[string]*stack.Service{name: record.Spec}), plan.Options{NoRecreate: record.Digest == ""}, nil)
}

// abandoned asks for the release of a service whose `intercept` has died, and watches the ones that live.
func (c *controller) abandoned() (request Request) {
	intercepted := map[string]string{}
	c.mu.Lock()
	for name, record := range c.records {
		if record.Intercept != nil {
			intercepted[name] = record.Intercept.Token
		}
	}
	c.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(intercepted)) {
		token := intercepted[name]
		if lease := c.lease(token); !lease.Held() {
			request = Request{Kind: Release, Services: []string{name}, Token: token, Cause: "`tutti intercept` has ended"}
		} else if _, watched := c.watched.LoadOrStore(token, true); !watched {
			go func() {
				lease.AwaitEnd()
				c.watched.Delete(token)
				c.changed.Fire()
			}()
		}
	}
	return request
}
