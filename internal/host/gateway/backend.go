package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

const (
	// dialLimit is how long a backend whose address has gone silent keeps a caller from the next one.
	dialLimit = 2 * time.Second
	// poolTime is shorter than the keep-alive of common servers (gunicorn's is 2 s), so that a request that cannot
	// be repeated is not sent on a connection just as its server closes it.
	poolTime = time.Second
)

// errUnreachable means that no connection was made, so that another backend may be tried.
var errUnreachable = errors.New("no replica accepts connections")

// backend is one replica of one route, from when it is listed until it has been dropped and has drained.
type backend struct {
	address string
	http1   http1Pool
	http2   *http2Pool
	// listed ends when the backend is dropped.
	listed  context.Context
	unlist  context.CancelFunc
	drained chan struct{}

	mu       sync.Mutex
	dropped  bool
	inFlight int
}

func newBackend(address string) *backend {
	b := &backend{address: address, drained: make(chan struct{})}
	b.listed, b.unlist = context.WithCancel(context.Background())
	b.http2 = newHTTP2Pool(b.dial)
	return b
}

// dial gives up when the backend is dropped, so that its caller moves on.
func (b *backend) dial() (*net.TCPConn, error) {
	dialer := net.Dialer{Timeout: dialLimit}
	conn, err := dialer.DialContext(b.listed, "tcp", b.address)
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", errUnreachable, err)
	}
	return conn.(*net.TCPConn), nil
}

// acquire counts a request or connection as in flight until release, unless the backend has been dropped.
func (b *backend) acquire() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.dropped {
		b.inFlight++
	}
	return !b.dropped
}

func (b *backend) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inFlight--
	b.retireIfDrained()
}

func (b *backend) drop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropped = true
	b.unlist()
	b.http1.close()
	b.retireIfDrained()
}

func (b *backend) retireIfDrained() {
	if b.dropped && b.inFlight == 0 {
		b.http2.close()
		close(b.drained)
	}
}

func (b *backend) isDrained() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.dropped && b.inFlight == 0
}
