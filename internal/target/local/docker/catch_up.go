package docker

import (
	"context"
	"maps"
	"slices"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
)

// looksAtOnce bounds the inspections that a refresh has the engine work on.
const looksAtOnce = 8

// catchUp makes the view current without a listing, and reports whether it could.
func (d *Driver) catchUp(ctx context.Context) bool {
	d.mu.Lock()
	// An inspection would wait for a call of the driver's own.
	acting, known := false, map[string]stack.Instance{}
	for id, e := range d.entries {
		acting, known[id] = acting || e.acting > 0, e.instance
	}
	d.mu.Unlock()
	if acting || !d.mayReplay() {
		return false
	}
	// The kernel knows of an exit before the engine does, and a container in /proc shows that they share a clock.
	maps.DeleteFunc(known, func(id string, i stack.Instance) bool {
		runs := (i.Phase == stack.PhaseRunning || i.Phase == stack.PhasePaused) && proc.InContainer(i.PID, id)
		d.link.sharesKernel = d.link.sharesKernel || runs
		return runs
	})
	return d.link.sharesKernel && d.link.changes.replay(ctx, d.api(), func(changes map[string]change) error {
		var looks errgroup.Group
		looks.SetLimit(looksAtOnce)
		for id, change := range changes {
			if d.hasMissed(id, change) {
				delete(known, id)
				looks.Go(func() error { return d.look(ctx, id) })
			}
		}
		for id := range known {
			looks.Go(func() error { return d.lookIfChanged(ctx, id) })
		}
		return looks.Wait()
	})
}

// hasMissed reports whether a change is to one of the project's containers, and came after the last look at it began.
func (d *Driver) hasMissed(id string, c change) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if e := d.entries[id]; e != nil {
		return !c.at.Before(e.lookedAt)
	}
	return !c.gone && c.labels[labelProject] == d.project && isInstance(c.labels)
}

// lookIfChanged is for a container that does not run. No event tells that it was given a network, or has failed to start.
func (d *Driver) lookIfChanged(ctx context.Context, id string) error {
	bounded, cancel := context.WithTimeout(ctx, replayTimeout)
	defer cancel()
	result, err := d.api().ContainerInspect(bounded, id, client.ContainerInspectOptions{})
	if bounded.Err() != nil {
		return err
	}
	_, before := d.known(id)
	if now := result.Container; err == nil && before != nil && before.Name == now.Name && sameState(before.State, now.State) &&
		slices.Equal(networkNames(before), networkNames(&now)) {
		return nil
	}
	return d.look(ctx, id)
}

func sameState(a, b *container.State) bool {
	return a.Status == b.Status && a.Error == b.Error && a.StartedAt == b.StartedAt && a.FinishedAt == b.FinishedAt
}

func networkNames(c *container.InspectResponse) []string {
	return slices.Sorted(maps.Keys(stack.Value(c.NetworkSettings).Networks))
}
