package core

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/target"
)

func isUnreachable(err error) bool {
	_, ok := errors.AsType[*stack.UnreachableError](err)
	return ok
}

// ownEngine gives a command that names no engine the one that the stack or its data is on. Otherwise a stack would
// start afresh on Podman while Docker is stopped, or on Docker once that is installed.
func (c *controller) ownEngine(picked *target.Connection) *target.Connection {
	header := c.header()
	if picked == nil || header.Connection == nil || header.Down && !header.HasData || !slices.Contains(picked.Usual, header.Connection.Host) {
		return picked
	}
	own := *picked
	own.Host = header.Connection.Host
	return &own
}

// noteEngine remembers a command's engine as the one on which other stacks are looked for.
func (c *controller) noteEngine(ref Ref) {
	if ref.Connection != nil {
		c.nearby.Store(c.ownEngine(ref.Connection))
	}
}

// connect gives the target an engine, if it has none yet.
func (c *controller) connect(ctx context.Context, connection *target.Connection) error {
	if connection = c.ownEngine(connection); connection == nil {
		return nil
	}
	if connector, ok := c.target.(target.Connector); ok {
		if err := connector.Connect(ctx, *connection); err != nil || c.can.Workloads {
			return err
		}
	}
	if host := connection.Place(); host != c.engineHost() {
		c.set(func(s *state) { s.host = host })
	}
	return nil
}

// engineFor returns the engine to ask about the stack. It is nil for one that is known to consist of host
// processes, which then never waits for an engine.
func (c *controller) engineFor(ref Ref) *target.Connection {
	if s := c.state(); s.stored && s.header.Connection == nil || s.header.Down && ref.HostOnly && !c.can.AlwaysConnected {
		return nil
	}
	return ref.Connection
}

// look opens the stack and lists it afresh.
func (c *controller) look(ctx context.Context, connection *target.Connection, env proc.Env) error {
	if err := c.open(env); err != nil {
		return err
	}
	if at := c.reached.Load(); at != nil {
		if err := c.orchestrator().Reach(at.Cluster, at.env); err != nil {
			c.set(func(s *state) { s.unreachable = err })
			return err
		}
	}
	if err := c.connect(ctx, connection); err != nil {
		return err
	}
	return c.refresh(ctx)
}

func (c *controller) refresh(ctx context.Context) error {
	err := c.target.Refresh(ctx)
	if err == nil {
		err = c.pull(ctx)
	}
	if ctx.Err() == nil {
		c.set(func(s *state) {
			if s.unreachable = err; s.observed != (err == nil) {
				s.observed, s.version = err == nil, s.version+1
			}
		})
	}
	c.noteLateCrashes(ctx)
	return cmp.Or(err, c.noteOnceJobs(nil))
}

// observe is look for a command that changes nothing itself, but still finishes what a kill interrupted.
func (c *controller) observe(ctx context.Context, connection *target.Connection) error {
	err := c.look(ctx, connection, nil)
	if err == nil {
		c.resume()
	}
	return err
}

// specs returns a record for every service that has one or has instances. A service that tutti has no record
// of gets a spec with what its instances say of themselves, and no digest.
func (c *controller) specs(instances []stack.Instance) map[string]stack.Record {
	records := c.allRecords()
	if c.header().Down {
		clear(records)
	}
	for name, replicas := range stack.Replicas(instances) {
		if _, known := records[name]; known {
			continue
		}
		spec := &stack.Service{Name: name}
		spec.Compose.Scale, spec.Compose.DependsOn = new(len(replicas)), replicas[0].Origin.DependsOn
		if replicas[0].Kind == stack.Process {
			spec.Tutti.Process = &stack.HostCommand{}
		}
		records[name] = stack.Record{Spec: spec}
	}
	for name, workload := range c.view.Workloads() {
		if record := records[name]; record.Spec == nil {
			records[name] = stack.Record{Spec: (&stack.Service{Name: name}).WithReplicas(workload.Replicas)}
		}
	}
	return records
}

func (c *controller) observed(service string, replicas []stack.Instance) stack.Observed {
	return stack.Observed{Replicas: replicas, OnCluster: c.can.Workloads, Workload: c.view.Workload(service)}
}

// judge gives the state of a service.
func (c *controller) judge(record stack.Record, replicas []stack.Instance, blockers []string, now time.Time) stack.Verdict {
	verdict := record.Judge(c.observed(record.Spec.Name, replicas), blockers, now)
	if applier := c.applier(); applier != nil && verdict.State == stack.Waiting {
		verdict.Reason = cmp.Or(applier.Blocker(), verdict.Reason)
	}
	return verdict
}

// observeAs gives a command that only reads a fresh listing, and checks what it selects. A runtime that cannot be
// asked is an error only if nothing is known of the stack without it.
func (c *controller) observeAs(ctx context.Context, ref Ref, selection Selection) (err error) {
	current := ref.Watched && c.isObserved()
	if !current {
		err = c.observe(ctx, c.engineFor(ref))
	}
	if !current || !c.can.SharedState {
		c.observeUsed(ctx, c.uses())
	}
	if err != nil && (!isUnreachable(err) || c.header().Down || c.can.SharedState) {
		return err
	}
	return c.checkSelection(ref, selection.Services, selection.Index)
}
