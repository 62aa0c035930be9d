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
		// Traffic and checks are work that activity does not tell of. It is looked for now and then, and shows in what
		// it allocates.
		nowAndThen, busy = time.Minute, 256 << 10
	)
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	allocated := func() uint64 {
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	for freedAt, overdue := uint64(0), false; ; {
		active, before := activity.Wait(), allocated()
		if Sleep(ctx, quiet) != nil {
			return
		}
		select {
		case <-active:
			continue
		default:
		}
		switch now := allocated(); {
		case overdue && now-before >= busy:
		case now-freedAt >= worthwhile:
			runtime.GC() // pools are emptied only by a second collection, and each halves the idle stacks
			debug.FreeOSMemory()
			releaseProgram()
			freedAt = now
		case overdue:
			releaseProgram()
		}
		select {
		case <-active:
			overdue = false
		case <-time.After(nowAndThen):
			overdue = true
		case <-ctx.Done():
		}
	}
}
