package supervisor

import (
	"context"
	"net/http"
	"syscall"
)

// setPaused stops or continues all that the present run has started.
func (i *instance) setPaused(paused bool) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	// A run that has been asked to end has to be able to.
	if i.run == nil || paused && i.record.Stopped {
		return nil
	}
	signal := syscall.SIGCONT
	if paused {
		signal = syscall.SIGSTOP
	}
	family := newFamily(i.record.Spec, i.record.Process, true) // the run's own belongs to the goroutine that waits for it
	if _, err := family.members(&i.supervisor.finder); err != nil {
		return err
	}
	family.signal(&i.supervisor.finder, signal)
	// A member may have started another just before the signal reached it. One of another user's takes no signal, and
	// may go on doing so.
	for round, known := 0, 0; paused && known != len(family.seen) && round < 10; round++ {
		known = len(family.seen)
		family.signal(&i.supervisor.finder, signal)
	}
	i.record.Paused = paused
	i.report()
	return nil
}

// SetPaused freezes the instance with all that it has started, or lets them go on.
func (c Client) SetPaused(ctx context.Context, id string, paused bool) (Record, error) {
	return call[Record](ctx, c, http.MethodPut, "/"+id+"/paused", paused)
}
