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

// descriptorBudget shares out the other descriptors. A run takes two for its pipes, and a third for its log while there are plenty.
type descriptorBudget struct {
	runs atomic.Int64
	// tight is held for work that takes descriptors for a moment, while those are short.
	tight sync.Mutex
}

func (b *descriptorBudget) fits(perRun int) bool {
	return int(b.runs.Load())*perRun <= background.MostDescriptors()-reservedDescriptors
}

// isTight allows for all runs being started at once, each of which takes ten descriptors until it has forked.
func (b *descriptorBudget) isTight() bool { return !b.fits(10) }

// admit starts a run if there is room for it. The caller calls leave when it has ended.
func (b *descriptorBudget) admit(spawn func() (*run, error)) (started *run, err error) {
	const pipes = 2
	most := (background.MostDescriptors() - reservedDescriptors) / pipes
	if b.runs.Add(1) > int64(most) {
		b.leave()
		return nil, fmt.Errorf("the limit of %d open files leaves room for %d host processes; run `tutti down`, raise `ulimit -n`, and run `tutti up`",
			background.MostDescriptors(), max(0, most))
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
		b.leave()
	}
	return started, err
}

func (b *descriptorBudget) leave() { b.runs.Add(-1) }

func (b *descriptorBudget) write(log *logfile.Writer, stderr bool, data []byte) {
	if !b.fits(4) { // the fourth is for a follower's call
		b.tight.Lock()
		defer b.tight.Unlock()
		defer log.Release()
	}
	log.Write(stderr, data)
}
