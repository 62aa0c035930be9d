package background

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"tutti/internal/host/proc"
)

// tidyWhenQuiet gives memory back after each burst of work. The runtime would keep it for minutes, and these
// processes are idle for nearly all of their lives.
func tidyWhenQuiet(ctx context.Context, activity *Signal) {
	const (
		quiet = time.Second
		// worthwhile keeps a trickle of requests from paying for a collection each.
		worthwhile = 2 << 20
	)
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	for tidied := uint64(0); ; {
		active := activity.Wait()
		if Sleep(ctx, quiet) != nil {
			return
		}
		select {
		case <-active:
			continue
		default:
		}
		if metrics.Read(allocated); allocated[0].Value.Uint64()-tidied >= worthwhile {
			if debug.FreeOSMemory(); tidied == 0 {
				proc.UnmapProgram() // most of which was read only to initialise libraries that this process never calls
			}
			tidied = allocated[0].Value.Uint64()
		}
		select {
		case <-active:
		case <-ctx.Done():
		}
	}
}
