package gateway

import (
	"context"
	"errors"
	"io"
	"sync"

	"tutti/internal/host/gateway/guard"
)

const (
	bufferSize = 32 << 10
	// spliceRun is how much is spliced before it is asked again whether the flow is bulk.
	spliceRun = 16 << 20
)

type duplex = guard.Duplex

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// bufferPool shares the buffers with httputil.
type bufferPool struct{}

func (bufferPool) Get() []byte  { return buffers.Get().(*[bufferSize]byte)[:] }
func (bufferPool) Put(b []byte) { buffers.Put((*[bufferSize]byte)(b)) }

// tunnel copies both ways until both have ended or ctx does, and closes both streams.
func tunnel(ctx context.Context, a, b duplex) {
	closeBoth := func() { _, _ = a.Close(), b.Close() }
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()
	var forward sync.WaitGroup
	forward.Go(func() { pass(b, a) })
	pass(a, b)
	forward.Wait()
}

// pass copies one direction and hands on its end. A failed write leaves the other direction open, where the
// last words of the side that has gone may still be on their way.
func pass(to, from duplex) {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for {
		n, err := from.Read(buffer[:])
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				break
			}
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			_ = to.Close()
			return
		}
		// Only bulk is spliced. A splice holds a 1 MiB pipe even while it waits, and once a user has 64 MiB of
		// those, Linux shrinks all their new pipes: one pool of idle database connections would do that.
		if n == bufferSize {
			if _, err := io.CopyN(to, from, spliceRun); err != nil {
				break
			}
		}
	}
	_ = to.CloseWrite() // it fails if that side has gone
}
