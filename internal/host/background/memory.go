package background

import (
	"context"
	"runtime"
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
		// A burst has an aftermath, such as connections that are kept for a while. Traffic and checks are not activity
		// at all, and show only in what they allocate.
		aftermath, nowAndThen, busy = 15 * time.Second, time.Minute, 256 << 10
	)
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	allocated := func() uint64 {
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	// waited is how long there had been no activity, or 0 after some.
	for freedAt, waited := uint64(0), time.Duration(0); ; {
		active, before := activity.Wait(), allocated()
		if Sleep(ctx, quiet) != nil {
			return
		}
		select {
		case <-active:
			waited = 0
			continue
		default:
		}
		pause := nowAndThen
		switch now := allocated(); {
		case waited > 0 && now-before >= busy:
		case now-freedAt >= worthwhile || waited == aftermath:
			runtime.GC() // pools are emptied only by a second collection, and each halves the idle stacks
			debug.FreeOSMemory()
			releaseProgram()
			freedAt = now
		case waited > 0:
			releaseProgram()
		}
		if waited == 0 {
			pause = aftermath
		}
		select {
		case <-active:
			waited = 0
		case <-time.After(pause):
			waited = pause
		case <-ctx.Done():
		}
	}
}
