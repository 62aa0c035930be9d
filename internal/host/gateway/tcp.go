package gateway

import (
	"context"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"
)

// callerConn is an accepted TCP or unix connection.
type callerConn interface {
	duplex
	syscall.Conn
}

// proxyTCP relays a connection to one backend until both sides are done or ctx ends.
func proxyTCP(ctx context.Context, caller callerConn, balancer *balancer, owner Owner) {
	defer func() { _ = caller.Close() }()
	var upstream *net.TCPConn
	dial := func(b *backend) (err error) {
		upstream, err = b.dial()
		return err
	}
	backend, err := balancer.tryEach(dial)
	if unavailable(err) {
		present, stop := whilePresent(ctx, caller)
		backend, err = balancer.hold(present, dial)
		stop()
	}
	if err != nil {
		return
	}
	defer backend.release()
	defer markPassedOn(upstream, owner)()
	tunnel(ctx, caller, upstream)
}

// whilePresent returns a context that ends when the caller leaves. It consumes none of the caller's bytes, and
// nothing else may read them before stop.
func whilePresent(ctx context.Context, caller callerConn) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watch sync.WaitGroup
	watch.Go(func() {
		defer cancel()
		if raw, err := caller.SyscallConn(); err == nil {
			_ = raw.Read(hasLeft) // it fails when it is stopped
		}
	})
	return ctx, func() {
		// These fail only on a closed connection, which ends the watch as well.
		_ = caller.SetReadDeadline(time.Unix(1, 0))
		watch.Wait()
		_ = caller.SetReadDeadline(time.Time{})
	}
}

// hasLeft reports whether the peer has reset the connection, or ended it without a word. An end that follows
// some bytes may be a half-close that awaits its answer.
func hasLeft(fd uintptr) bool {
	n, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
	if err != nil {
		return !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EINTR)
	}
	pending, err := syscall.GetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_ERROR)
	return n == 0 || pending != 0 || err != nil
}
