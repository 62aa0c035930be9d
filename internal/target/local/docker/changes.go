package docker

import (
	"context"
	"errors"
	"io"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"
)

// A listing costs the engine milliseconds for each container, which is most of what a command that only reads takes.
// Docker logs an event before it answers the call that made the change, and gives out its last 256 on request. So
// those up to now, with the older ones that a stream has brought, name all that can differ from the last listing.

// changeLog collects the containers that events have named.
type changeLog struct {
	mu sync.Mutex
	// upTo is when the last listing or replay began. It is zero if only a listing will do.
	upTo    time.Time
	changes map[string]change
	heard   int
}

// change is what the events say of one container.
type change struct {
	at time.Time
	// labels are nil if only its networks have changed.
	labels map[string]string
	gone   bool
}

// trustedEvents is how many are taken between two listings. Docker drops some only for a reader that is 1,024 behind.
const trustedEvents = 768

// replayTimeout is short, since a listing can take over.
const replayTimeout = 2 * time.Second

// changeEvents selects the events after which a container may look different, but for its health checks' runs.
func changeEvents() client.Filters {
	return make(client.Filters).Add("type", "container", "network").Add("event",
		"create", "start", "kill", "die", "stop", "pause", "unpause", "rename", "update", "health_status", "destroy", "connect", "disconnect")
}

// mayReplay is false wherever events can come late, or have the times of another clock: through a proxy, from a
// virtual machine, and from Podman's files. A caller has yet to make sure that the engine shares this kernel.
func (d *Driver) mayReplay() bool {
	return runtime.GOOS == "linux" && strings.HasPrefix(d.connection.Host, "unix://") && !d.onPodman() && !d.onTriton()
}

func (l *changeLog) note(message events.Message) {
	id, labels := message.Actor.ID, message.Actor.Attributes
	switch {
	case strings.HasPrefix(string(message.Action), "exec_"):
		return
	case message.Type == events.NetworkEventType:
		id, labels = labels["container"], nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.heard++; l.heard > trustedEvents {
		l.upTo, l.changes = time.Time{}, nil
	}
	if l.changes == nil || id == "" {
		return
	}
	known := l.changes[id]
	if at := time.Unix(0, message.TimeNano); at.After(known.at) {
		known.at = at
	}
	if labels != nil {
		known.labels, known.gone = labels, known.gone || message.Action == events.ActionDestroy
	}
	l.changes[id] = known
}

// invalidate is for a stream that has ended, or a change that could not be looked into.
func (l *changeLog) invalidate() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.upTo, l.changes = time.Time{}, nil
}

// relist starts the log anew from a listing. It keeps the changes so far, of which a listing shows only some.
func (l *changeLog) relist(list func() error) error {
	began := time.Now()
	l.mu.Lock()
	l.upTo, l.heard = time.Time{}, 0
	if l.changes == nil || len(l.changes) > trustedEvents {
		l.changes = map[string]change{}
	}
	l.mu.Unlock()
	err := list()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil && l.changes != nil {
		l.upTo = began
	}
	return err
}

// replay hands on the changes since the last replay or listing, and reports whether that has made a listing needless.
// It and relist are for one goroutine at a time.
func (l *changeLog) replay(ctx context.Context, api *engineClient, handle func(map[string]change) error) bool {
	l.mu.Lock()
	since, now := l.upTo, time.Now()
	l.mu.Unlock()
	if since.IsZero() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, replayTimeout)
	defer cancel()
	stream := api.Events(ctx, client.EventsListOptions{Since: engineTime(since, 0), Until: engineTime(now, 0), Filters: changeEvents()})
	if !errors.Is(eachEvent(stream, l.note), io.EOF) {
		return false
	}
	l.mu.Lock()
	changes, complete := l.changes, !l.upTo.IsZero()
	if complete {
		l.upTo, l.changes = now, map[string]change{}
	}
	l.mu.Unlock()
	if complete && handle(changes) != nil {
		l.invalidate()
		return false
	}
	return complete
}
