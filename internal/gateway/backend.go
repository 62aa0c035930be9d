package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// dialLimit is how long a backend whose address has gone silent keeps a caller from the next one.
	dialLimit = 2 * time.Second
	// poolTime is shorter than the keep-alive of common servers (gunicorn's is 2 s), so that a request that cannot
	// be repeated is not sent on a connection just as its server closes it.
	poolTime = time.Second
	poolSize = 256
	// continueLimit is how long a backend has to answer "Expect: 100-continue" before the body is sent anyway.
	continueLimit  = time.Second
	maxHeaderBytes = 1 << 20
)

// errUnreachable means that no connection was made, so that another backend may be tried.
var errUnreachable = errors.New("no replica accepts connections")

// backend is one replica of one route, from when it is listed until it has been dropped and has drained.
type backend struct {
	address      string
	http1, http2 *http.Transport
	// listed ends when the backend is dropped.
	listed  context.Context
	unlist  context.CancelFunc
	drained chan struct{}

	mu       sync.Mutex
	dropped  bool
	inFlight int
	// pooled is kept because a transport cannot be told to close all that it holds.
	pooled map[*pooledConn]bool
}

func newBackend(address string) *backend {
	b := &backend{address: address, drained: make(chan struct{}), pooled: map[*pooledConn]bool{}}
	b.listed, b.unlist = context.WithCancel(context.Background())
	b.http1, b.http2 = b.newTransport(), b.newTransport()
	b.http1.Protocols.SetHTTP1(true)
	b.http2.Protocols.SetUnencryptedHTTP2(true)
	return b
}

func (b *backend) newTransport() *http.Transport {
	return &http.Transport{
		Protocols:              new(http.Protocols),
		DialContext:            b.dialForPool,
		DisableCompression:     true,
		MaxIdleConnsPerHost:    poolSize,
		IdleConnTimeout:        poolTime,
		ExpectContinueTimeout:  continueLimit,
		MaxResponseHeaderBytes: maxHeaderBytes,
		// The default would let each stream of a slow caller pile up 4 MiB here.
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 20},
	}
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

func (b *backend) dialForPool(context.Context, string, string) (net.Conn, error) {
	conn, err := b.dial()
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.dropped {
		_ = conn.Close()
		return nil, errUnreachable
	}
	pooled := &pooledConn{Conn: conn, backend: b, closed: make(chan struct{})}
	b.pooled[pooled] = true
	return pooled, nil
}

func (b *backend) forget(conn *pooledConn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.pooled, conn)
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
	b.dropped = true
	b.retireIfDrained()
	b.mu.Unlock()
	b.unlist()
	b.closeIdle()
}

func (b *backend) retireIfDrained() {
	if !b.dropped || b.inFlight > 0 {
		return
	}
	for conn := range b.pooled {
		_ = conn.shut()
	}
	close(b.drained)
}

func (b *backend) isDrained() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.dropped && b.inFlight == 0
}

func (b *backend) closeIdle() {
	b.http1.CloseIdleConnections()
	b.http2.CloseIdleConnections()
}
