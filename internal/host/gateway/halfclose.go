package gateway

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"tutti/internal/host/background"
)

// net/http cancels a request when the caller's stream ends. But a caller that has only half-closed, as `nc -N` does,
// still waits for its answer, and the two look the same until something is written: one that has left resets the connection.

// lateHalfClose is how long an answer may be silent if the caller's stream ends after its first byte, which is too late to ask.
const lateHalfClose = 500 * time.Millisecond

// httpConn is a caller's connection that can send the "H", with which every answer begins, ahead of the rest.
type httpConn struct {
	duplex

	mu              sync.Mutex
	answering, sent bool

	// begun and ended count the writes.
	begun, ended atomic.Uint64
}

type httpConnKey struct{}

func (c *httpConn) Write(p []byte) (int, error) {
	c.begun.Add(1)
	defer c.ended.Add(1)
	c.mu.Lock()
	skip := 0
	if c.answering = true; c.sent && len(p) > 0 {
		c.sent, skip = false, 1
	}
	c.mu.Unlock()
	n, err := c.duplex.Write(p[skip:])
	return n + skip, err
}

// sendAhead reports whether it came before the answer.
func (c *httpConn) sendAhead() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.answering && !c.sent {
		_, _ = c.duplex.Write([]byte("H")) // the next write fails too
		c.sent = true
	}
	return !c.answering
}

// writesAgain reports whether the answer goes on soon. That asks the caller as well as sendAhead does: one that has left resets.
func (c *httpConn) writesAgain(ctx context.Context) bool {
	for before := c.begun.Load(); background.Sleep(ctx, lateHalfClose) == nil; {
		if c.begun.Load() != before {
			return true
		} else if c.ended.Load() == before {
			break
		}
	}
	return false
}

// whileListening returns the request's context, but one that outlasts a half-close.
func whileListening(r *http.Request) (context.Context, context.CancelFunc) {
	conn, _ := r.Context().Value(httpConnKey{}).(*httpConn)
	if conn == nil || r.ProtoMajor != 1 {
		return context.WithCancel(r.Context())
	}
	conn.mu.Lock()
	conn.answering = false
	conn.mu.Unlock()
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	stop := context.AfterFunc(r.Context(), func() {
		defer cancel()
		if conn.sendAhead() || conn.writesAgain(ctx) {
			awaitHangUp(ctx, conn.duplex)
		}
	})
	return ctx, func() {
		stop()
		cancel()
	}
}

// awaitHangUp returns when ctx ends, or nothing more can be written to conn. Its reads have ended, so they cannot tell.
func awaitHangUp(ctx context.Context, conn net.Conn) {
	for pause := time.Millisecond; ; pause = min(2*pause, time.Second) {
		if _, err := conn.Write(nil); err != nil || background.Sleep(ctx, pause) != nil {
			return
		}
	}
}
