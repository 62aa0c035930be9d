package docker

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"time"
)

var errHung = errors.New("it has stopped answering, and may need a restart")

// watchdog ends every call to an engine that has hung. No one limit would suit them all, since a stop or a pull may
// rightly take minutes, so a call that is slow to be answered makes it ask whether the engine answers anything.
type watchdog struct {
	ping    func() error
	pinging sync.Mutex

	mu sync.Mutex
	// alive has ended from the verdict until the engine answers again.
	alive  context.Context
	giveUp func()
}

func (w *watchdog) guard(request *http.Request) error {
	if strings.HasSuffix(request.URL.Path, "/_ping") {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.alive.Err() != nil {
		return errHung
	}
	var slow sync.Once
	var timer *time.Timer
	trace := &httptrace.ClientTrace{
		GotConn:              func(httptrace.GotConnInfo) { slow.Do(func() { timer = time.AfterFunc(timeout, w.check) }) },
		GotFirstResponseByte: func() { timer.Stop() },
	}
	*request = *request.WithContext(httptrace.WithClientTrace(request.Context(), trace))
	request.Cancel = w.alive.Done() //nolint:staticcheck // a hook is not told of a call's end, so a context of its own would leak
	return nil
}

func (w *watchdog) check() {
	if !w.pinging.TryLock() {
		return
	}
	defer w.pinging.Unlock()
	if errors.Is(w.ping(), context.DeadlineExceeded) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.giveUp()
	}
}

// answered lifts the verdict.
func (w *watchdog) answered() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.alive.Err() != nil {
		w.alive, w.giveUp = context.WithCancel(context.Background())
	}
}
