package process

import (
	"context"
	"time"

	"tutti/internal/host/proc"
	"tutti/internal/host/supervisor"
	"tutti/internal/stack"
)

// Usage implements driver.Driver. It sums over all that an instance has started.
func (*Driver) Usage(_ context.Context, instances []stack.Instance) (map[string]stack.Usage, error) {
	table, err := proc.Table()
	if err != nil {
		return nil, err
	}
	now, leaders := time.Now(), map[int]string{}
	for _, instance := range instances {
		if instance.PID != 0 {
			leaders[instance.PID] = instance.ID
		}
	}
	parents, owners := map[int]int{}, map[int]string{}
	for _, p := range table {
		if parents[p.PID], owners[p.PID] = p.Parent, leaders[p.Group]; owners[p.PID] == "" {
			owners[p.PID] = supervisor.IDOf(p.PID)
		}
	}
	all := map[string]stack.Usage{}
	for _, instance := range instances {
		all[instance.ID] = stack.Usage{At: now}
	}
	for _, p := range table {
		// The table is not read in one instant, so its parents could form a ring.
		pid := p.PID
		for steps := 0; owners[pid] == "" && pid > 1 && steps < len(table); steps++ {
			pid = parents[pid]
		}
		if usage, counted := all[owners[pid]]; counted {
			cpu, memory := proc.Usage(p.PID)
			usage.CPU, usage.Memory, usage.Processes = usage.CPU+cpu, usage.Memory+memory, usage.Processes+1
			all[owners[pid]] = usage
		}
	}
	return all, nil
}
