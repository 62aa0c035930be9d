package background

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// freeMemoryWhenIdle gives memory back after each burst of work. The runtime would keep it for minutes, and these
// processes are idle for nearly all of their lives.
func freeMemoryWhenIdle(ctx context.Context, activity *Signal) {
	const (
		quiet = time.Second
		// worthwhile keeps a trickle of requests from paying for a collection each.
		worthwhile = 2 << 20
	)
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	for freedAt := uint64(0); ; {
		active := activity.Wait()
		if Sleep(ctx, quiet) != nil {
			return
		}
		select {
		case <-active:
			continue
		default:
		}
		if metrics.Read(allocated); allocated[0].Value.Uint64()-freedAt >= worthwhile {
			debug.FreeOSMemory()
			freedAt = allocated[0].Value.Uint64()
		}
		select {
		case <-active:
		case <-ctx.Done():
		}
	}
}
