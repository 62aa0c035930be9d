package process

import (
	"testing"
	"time"

	"tutti/internal/host/supervisor"
	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
)

type lastPut struct {
	driver.Sink
	instance stack.Instance
}

func (l *lastPut) Put(instance stack.Instance) { l.instance = instance }

func TestARunFromBeforeTheClockWentBackIsNotStartingUntilThen(t *testing.T) {
	sink := &lastPut{}
	d := New(t.TempDir(), sink, nil, nil)
	defer d.Close()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.put(supervisor.Record{Phase: stack.PhaseRunning, StartedAt: time.Now().Round(0).Add(time.Hour)})
	if since := sink.instance.UpSince; since.After(time.Now()) || since == since.Round(0) { //nolint:staticcheck // Equal ignores the monotonic reading
		t.Errorf("it is up since %s", since)
	}
}
