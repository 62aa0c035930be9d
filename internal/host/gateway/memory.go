package gateway

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"tutti/internal/host/background"
)

const (
	// headroom is how much garbage may gather between collections under load. The gateway's heap is so small that it
	// would otherwise be collected dozens of times a second, and each time delays the requests that it meets.
	headroom = 32 << 20
	// burst is the requests in a second that count as load.
	burst = 256
)

// heapTuner trades memory for speed while there is load, and gives it back afterwards.
type heapTuner struct {
	requests atomic.Uint64
	loaded   background.Signal
}

func (h *heapTuner) count() {
	if h.requests.Add(1)%burst == 0 {
		h.loaded.Fire()
	}
}

func (h *heapTuner) run(ctx context.Context) {
	const usual, smallestHeap = 100, 4 << 20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for {
		select {
		case <-h.loaded.Wait():
		case <-ctx.Done():
			return
		}
		for loaded := true; loaded; {
			metrics.Read(live)
			debug.SetGCPercent(max(usual, int(100*headroom/max(live[0].Value.Uint64(), smallestHeap))))
			before := h.requests.Load()
			loaded = background.Sleep(ctx, time.Second) == nil && h.requests.Load()-before >= burst
		}
		debug.SetGCPercent(usual)
		debug.FreeOSMemory()
	}
}
