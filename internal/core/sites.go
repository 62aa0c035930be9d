package core

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"tutti/internal/parallel"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// closeLeftSites is for the services that an `up` of a whole file leaves running, as orphans or with their profile off.
// What the file no longer exposes must not stay public.
func (op *operation) closeLeftSites(ctx context.Context, wanted *stack.Stack) error {
	c, request := op.stack, op.request
	namer, ok := c.target.(target.Namer)
	if !ok || wanted.Exposed == nil || len(request.Services) > 0 {
		return nil
	}
	records := c.allRecords()
	for _, name := range slices.Sorted(maps.Keys(records)) {
		spec := records[name].Spec
		if len(spec.Sites) == 0 || wanted.Services[name] != nil || hasOtherFile(c.projectOf(name), wanted.Project) {
			continue
		}
		kept := maps.Clone(spec.Sites)
		var closed []string
		for _, key := range spec.SiteKeys() {
			if site := spec.Sites[key]; !slices.Contains(wanted.Exposed[name], site.Place()) {
				op.journal.Notice(stack.Notice{Service: name, Message: "the file no longer exposes it at " + site.URL() + ", so it is not served there any more"})
				closed = append(closed, site.Place())
				delete(kept, key)
			}
		}
		if len(closed) == 0 || op.dryRun {
			continue
		}
		if err := namer.CloseSites(ctx, name, closed); err != nil {
			return err
		}
		if err := op.writeIntent(func(w *writer) {
			record := w.record(name)
			record.Spec = new(*spec)
			record.Spec.Sites = kept
			w.putRecord(name, record)
		}); err != nil {
			return err
		}
	}
	return nil
}

// awaitSites is the last part of being up. It comes after all the steps, so that no dependent waits for an authority,
// and a site is asked when the services behind its own are up too.
func (x *executor) awaitSites(nodes []*node) {
	namer, ok := x.stack.target.(target.Namer)
	request := x.op.request
	// What tutti does unasked, as after a reboot or a failed `up`, must not fail on a network that is not there yet.
	if !ok || x.halted.Err() != nil || request.Cause != "" || request.Kind == Down || request.Plan.Prepare != "" || x.op.undoes(x.plan) {
		return
	}
	exposed := slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool {
		return len(n.service.Sites) == 0 || !n.watchable() || n.step.Intercepted || len(n.ids) == 0
	})
	errs := make([]error, len(exposed))
	_ = parallel.Range(len(exposed), func(i int) error { // errs holds the errors
		n := exposed[i]
		errs[i] = namer.AwaitSites(x.halted, n.service, func(url string) (target.Reporter, func(error)) {
			task := x.op.journal.Add(stack.Task{Name: url, Parent: n.task.State().ID})
			reporter := task.Reporter()
			reporter.Warn = n.task.Reporter().Warn
			return reporter, func(err error) {
				if _, failed := errors.AsType[*stack.Failure](err); failed {
					task.End(stack.OutcomeFailed, "failed") // its service's task says why
				} else {
					_ = task.Settle(err, "checked")
				}
			}
		})
		return nil
	})
	for i, err := range errs {
		// The target goes on telling what is wrong with the site for as long as that lasts.
		if failure, ok := errors.AsType[*stack.Failure](err); ok {
			failure.Transient = true
		}
		if err != nil {
			x.fail(exposed[i], err)
		}
	}
}

// recheckSites asks through the names of the selected services, or of all.
func (c *controller) recheckSites(ctx context.Context, selected []string) {
	namer, ok := c.target.(target.Namer)
	if !ok {
		return
	}
	var checks sync.WaitGroup
	for name, record := range c.allRecords() {
		if len(record.Spec.Sites) > 0 && (len(selected) == 0 || slices.Contains(selected, name)) {
			checks.Go(func() { namer.RecheckSites(ctx, name) })
		}
	}
	checks.Wait()
}

// addNames gives a service's status its URLs. One whose site is broken is not all right, whatever its instances do.
func (c *controller) addNames(s *ServiceStatus, onServer bool) {
	namer, ok := c.target.(target.Namer)
	if !ok {
		return
	}
	for _, name := range namer.Names(s.Name) {
		if s.Names = append(s.Names, name.URL); name.Public || !onServer {
			s.Links = append(s.Links, name.URL)
		}
	}
	if s.State != stack.IsReady && s.State != stack.Running {
		return
	}
	if s.siteFailure = namer.SiteFailure(s.Name); s.siteFailure != nil {
		s.Verdict = stack.Verdict{State: stack.Degraded, Reason: s.siteFailure.Reason}
	}
}

// namesBridge returns the relay through which some containers call local names, if they are to have one.
func (w *wiring) namesBridge(project stack.Project, consumers []*stack.Service) (target.Bridge, bool) {
	namer, ok := w.stack.target.(target.Namer)
	if !ok {
		return target.Bridge{}, false
	}
	return w.NamesBridge(project, consumers, sync.OnceValue(func() map[string]int {
		ports, _ := namer.LocalPorts() // without them there are no names to call
		return ports
	}))
}
