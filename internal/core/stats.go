package core

import (
	"context"
	"slices"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// Stats is what a stack's running instances use.
type Stats struct {
	Stack     string          `json:"stack"`
	Instances []InstanceStats `json:"instances"`
}

// InstanceStats is one instance of Stats.
type InstanceStats struct {
	Service string `json:"service"`
	Name    string `json:"name"`
	ID      string `json:"id"`
	// CPUPercent is 100 for one core.
	CPUPercent float64 `json:"cpu_percent"`
	stack.Usage
}

// statsInterval is the time that processor use is measured over.
const statsInterval = time.Second

// Stats sends a measurement each second, until send returns an error. Nothing is measured unless someone asks.
func (m *Manager) Stats(ctx context.Context, ref Ref, selection Selection, send func(Stats) error) error {
	c, release := m.acquire(ref)
	defer release()
	if err := c.observeAs(ctx, ref, selection); err != nil {
		return err
	}
	var previous map[string]stack.Usage
	for {
		stats, current, err := c.measure(ctx, selection, previous)
		if err != nil {
			return err
		}
		if previous != nil || len(stats.Instances) == 0 {
			if err := send(stats); err != nil {
				return err
			}
		}
		previous = current
		if err := background.Sleep(ctx, statsInterval); err != nil {
			return err
		}
	}
}

// measure takes processor use over the time since a previous measurement, where that has the instance.
func (c *controller) measure(ctx context.Context, selection Selection, previous map[string]stack.Usage) (Stats, map[string]stack.Usage, error) {
	meter, ok := c.target.(target.Meter)
	if !ok {
		return Stats{}, nil, stack.Invalidf("%s", c.can.Refusals.Stats)
	}
	instances := slices.DeleteFunc(selected(c.view.All(), selection.Services, selection.Index), hasNoProcesses)
	current, err := meter.Usage(ctx, instances)
	stats := Stats{Stack: c.header().Name, Instances: []InstanceStats{}}
	for _, instance := range instances {
		now, before := current[instance.ID], previous[instance.ID]
		row := InstanceStats{Service: instance.Service, Name: instance.Name, ID: instance.ID, Usage: now}
		if elapsed := now.At.Sub(before.At); !before.At.IsZero() && elapsed > 0 {
			row.CPUPercent = float64(max(0, now.CPU-before.CPU)*10000/elapsed) / 100
		}
		stats.Instances = append(stats.Instances, row)
	}
	return stats, current, err
}

// Measure is one step of Stats, for a stack that is being watched. It lists nothing afresh.
func (m *Manager) Measure(ctx context.Context, ref Ref, previous Stats) (Stats, error) {
	c, release := m.acquire(ref)
	defer release()
	before := map[string]stack.Usage{}
	if err := c.open(nil); err != nil {
		return Stats{}, err
	}
	for _, row := range previous.Instances {
		before[row.ID] = row.Usage
	}
	stats, _, err := c.measure(ctx, Selection{}, before)
	return stats, err
}
