package core

import (
	"context"
	"maps"
	"slices"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/wire"
)

// bridges lists the relays that the stack's containers need, counting those that are about to start.
func (w *wiring) bridges(project stack.Project, starting ...*stack.Service) ([]target.Bridge, error) {
	r := w.stack
	if _, relays := r.target.(target.Relayer); !relays {
		return nil, nil
	}
	consumers := append(r.oneOffs(), starting...)
	var diversions []target.Bridge
	records := r.allRecords()
	for _, name := range slices.Sorted(maps.Keys(records)) {
		record := records[name]
		if record.Intercept != nil {
			if diversion, needed := wire.Diversion(r.header().Project, record.Spec, record.Intercept.Detours); needed {
				diversions = append(diversions, diversion)
			}
		} else if !record.Idle && (record.Digest != "" || !record.Pending) {
			consumers = append(consumers, w.Specs[name])
		}
	}
	bridges := append(w.Bridges(consumers), diversions...)
	if names, needed := w.namesBridge(project, consumers); needed {
		bridges = append(bridges, names)
	}
	if len(bridges) == 0 {
		return nil, nil
	}
	if route, err := w.Host(); err != nil || route != (target.HostRoute{}) {
		return nil, err
	}
	return bridges, nil
}

// bridge makes the stack's relays what its records ask for. Unless check is set, it trusts the last time.
func (c *controller) bridge(ctx context.Context, check bool, warn target.Progress) error {
	relayer, relays := c.target.(target.Relayer)
	if !relays {
		return nil
	}
	c.bridging.Lock()
	defer c.bridging.Unlock()
	bridges, err := c.newWiring(ctx, nil).bridges(c.header().Project)
	digest := stack.DigestOf(bridges)
	if err != nil || !check && digest == c.bridged {
		return err
	}
	c.bridged = digest
	return relayer.Bridge(ctx, c.header().Project, bridges, warn)
}

// planBridges shows the relays that an `up` would make.
func (w *wiring) planBridges(ctx context.Context, wanted *stack.Stack) ([]plan.ResourceStep, error) {
	bridges, err := w.bridges(wanted.Project, slices.Collect(maps.Values(wanted.Services))...)
	if len(bridges) == 0 {
		return nil, err
	}
	lacking, err := w.stack.target.(target.Relayer).Unbridged(ctx, bridges)
	var steps []plan.ResourceStep
	for _, name := range lacking {
		reason := "containers reach it by name through this"
		if name == target.NamesBridge {
			reason = "containers reach the names under localhost through this"
		}
		steps = append(steps, plan.ResourceStep{Kind: plan.Relay, Name: name, Action: plan.Create, Reason: reason})
	}
	return steps, err
}
