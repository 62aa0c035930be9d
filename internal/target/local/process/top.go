package process

import (
	"context"
	"time"

	"tutti/internal/host/proc"
	"tutti/internal/host/supervisor"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// Processes implements target.ProcessLister. It lists all that an instance has started.
func (*Driver) Processes(_ context.Context, instances []stack.Instance) map[string]target.ProcessTable {
	all, err := proc.Table()
	marked := make(map[int]string, len(all))
	for _, p := range all {
		marked[p.PID] = supervisor.IDOf(p.PID)
	}
	tables := map[string]target.ProcessTable{}
	for _, instance := range instances {
		var details []proc.Detail
		for _, p := range proc.WithDescendants(all, func(p proc.Process) bool {
			return marked[p.PID] == instance.ID || instance.PID != 0 && p.Group == instance.PID
		}) {
			if detail, runs := proc.Describe(p.PID); runs {
				details = append(details, detail)
			}
		}
		proc.SortDetails(details)
		if tables[instance.ID] = target.TableOf(details, time.Now()); err != nil {
			tables[instance.ID] = target.ProcessTable{Problem: err.Error()}
		}
	}
	return tables
}
