package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// dialLimit is how long a backend whose address has gone silent keeps a caller from the next one.
const dialLimit = 2 * time.Second

// errUnreachable means that no connection was made, so that another backend may be tried.
var errUnreachable = errors.New("no replica accepts connections")

// backend is one replica of one route, from when it is listed until it has been dropped and has drained.
type backend struct {
	address      string
	http1, http2 *http.Transport
	// location is nil unless the address is a container's.
	location atomic.Pointer[location]
	// listed ends when the backend is dropped, and inUse once it has also drained.
	listed, inUse  context.Context
	unlist, retire context.CancelFunc

	mu       sync.Mutex
	inFlight int
}

func newBackend(address string) *backend {
	b := &backend{address: address}
	b.listed, b.unlist = context.WithCancel(context.Background())
	b.inUse, b.retire = context.WithCancel(context.Background())
	b.http1, b.http2 = b.newTransport(1), b.newTransport(2)
	return b
}

// dial gives up when the backend is dropped, so that its caller moves on.
func (b *backend) dial() (*net.TCPConn, error) {
	ctx, cancel := context.WithTimeout(b.listed, dialLimit)
	defer cancel()
	var conn net.Conn
	address, err := b.location.Load().find(ctx, b.address)
	if err == nil {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", errUnreachable, err)
	}
	return conn.(*net.TCPConn), nil
}

// acquire counts a request or connection as in flight until release, unless the backend has been dropped.
func (b *backend) acquire() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.listed.Err() != nil {
		return false
	}
	b.inFlight++
	return true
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
	b.unlist()
	b.http1.CloseIdleConnections()
	b.retireIfDrained()
}

func (b *backend) retireIfDrained() {
	if b.listed.Err() != nil && b.inFlight == 0 {
		b.retire()
	}
}

func (b *backend) open() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.inFlight
}

func (b *backend) isDrained() bool { return b.inUse.Err() != nil }
