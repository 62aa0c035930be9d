package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"tutti/internal/parallel"
	"tutti/internal/stack"
)

// Usage implements driver.Driver.
func (d *Driver) Usage(ctx context.Context, instances []stack.Instance) (map[string]stack.Usage, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var mu sync.Mutex
	all := map[string]stack.Usage{}
	err := parallel.Each(instances, func(instance stack.Instance) error {
		result, err := d.api().ContainerStats(ctx, instance.ID, client.ContainerStatsOptions{})
		if err != nil {
			return ignoreAbsent(err)
		}
		defer result.Body.Close()
		var stats container.StatsResponse
		if err := json.NewDecoder(result.Body).Decode(&stats); err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		all[instance.ID] = usageOf(stats)
		return nil
	})
	return all, plain(err)
}

func usageOf(stats container.StatsResponse) stack.Usage {
	// As `docker stats` does, this leaves out the cache that the kernel can drop at once.
	memory := stats.MemoryStats
	cache := cmp.Or(memory.Stats["total_inactive_file"], memory.Stats["inactive_file"])
	usage := stack.Usage{
		At: stats.Read, CPU: time.Duration(stats.CPUStats.CPUUsage.TotalUsage), Processes: int(stats.PidsStats.Current),
		Memory: memory.Usage - min(cache, memory.Usage), MemoryLimit: memory.Limit,
	}
	for _, network := range stats.Networks {
		traffic := stack.Value(usage.Network)
		usage.Network = &stack.Traffic{Received: traffic.Received + network.RxBytes, Sent: traffic.Sent + network.TxBytes}
	}
	return usage
}
