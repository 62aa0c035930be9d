package supervisor

import (
	"fmt"
	"sync"
	"sync/atomic"

	"tutti/internal/host/background"
	"tutti/internal/host/logfile"
)

// reservedDescriptors are for the supervisor's own files, its callers, and reading the table of processes. Without them
// it could end nothing.
const reservedDescriptors = 30

// descriptorBudget shares out the other descriptors. A run takes some for its streams, and one for its log while there are plenty.
type descriptorBudget struct {
	runs, streams atomic.Int64
	// tight is held for work that takes descriptors for a moment, while those are short.
	tight sync.Mutex
}

// fits reports whether each run can have more descriptors than those of its streams.
func (b *descriptorBudget) fits(more int64) bool {
	return int(b.streams.Load()+b.runs.Load()*more) <= background.MostDescriptors()-reservedDescriptors
}

// isTight allows for all runs being started at once, each of which takes eight more descriptors until it has forked.
func (b *descriptorBudget) isTight() bool { return !b.fits(8) }

// admit starts a run if there is room for it. The caller calls leave when it has ended.
func (b *descriptorBudget) admit(spec Spec, spawn func() (*run, error)) (started *run, err error) {
	room := background.MostDescriptors() - reservedDescriptors
	if b.runs.Add(1); b.streams.Add(int64(spec.descriptors())) > int64(room) {
		b.leave(spec)
		return nil, fmt.Errorf("the limit of %d open files leaves room for %d host processes; run `tutti down`, raise `ulimit -n`, and run `tutti up`",
			background.MostDescriptors(), max(0, room/spec.descriptors()))
	}
	if b.isTight() {
		b.tight.Lock()
		defer b.tight.Unlock()
	}
	err = background.RetryCrowded(func() error {
		started, err = spawn()
		return err
	})
	if err != nil {
		b.leave(spec)
	}
	return started, err
}

func (b *descriptorBudget) leave(spec Spec) {
	b.runs.Add(-1)
	b.streams.Add(-int64(spec.descriptors()))
}

func (b *descriptorBudget) write(log *logfile.Writer, stderr bool, data []byte) {
	if !b.fits(2) { // the second is for a follower's call
		b.tight.Lock()
		defer b.tight.Unlock()
		defer log.Release()
	}
	log.Write(stderr, data)
}
