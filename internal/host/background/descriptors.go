package background

import (
	"context"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Under a low `ulimit -n`, connections could take every descriptor, and leave none for the work that they ask for.

// Crowded fires when this process is short of descriptors. Whoever holds one only to wait should then let go.
var Crowded Signal

const (
	// These many descriptors are left free. A call that comes in may be the `down` that frees the rest.
	reservedOnOpen   = 16
	reservedOnAccept = 8
	// plenty is a limit above which callers need not take turns.
	plenty = 8192
)

// MostDescriptors is how many files this process may have open.
var MostDescriptors = sync.OnceValue(func() int {
	limit := syscall.Rlimit{Cur: 1 << 30}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // it cannot fail for the caller
	return int(min(limit.Cur, 1<<30))
})

// awaitFree waits a little for some descriptors to be free. It goes by the number of the next, which is always the
// lowest that is free.
func awaitFree(ctx context.Context, reserved int) {
	for range 50 {
		next, err := unix.FcntlInt(uintptr(syscall.Stderr), unix.F_DUPFD_CLOEXEC, 0)
		if err == nil {
			syscall.Close(next)
		}
		if !errors.Is(err, syscall.EMFILE) && next < MostDescriptors()-reserved {
			return
		}
		if Crowded.Fire(); Sleep(ctx, 10*time.Millisecond) != nil {
			return
		}
	}
}

// RetryCrowded runs try again while it fails for want of a descriptor, for some seconds.
func RetryCrowded(try func() error) error {
	const timeout = 5 * time.Second
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		if err := try(); !errors.Is(err, syscall.EMFILE) || time.Since(began) > timeout {
			return err
		}
		Crowded.Fire()
	}
}

// opening lets one caller at a time see that there is room, and take it.
var opening = make(chan struct{}, 1)

// Sparingly runs open, which takes a few descriptors and does not block, once there is room for that.
func Sparingly(ctx context.Context, open func() error) error {
	if MostDescriptors() > plenty {
		return open()
	}
	for {
		select {
		case opening <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		awaitFree(ctx, reservedOnOpen)
		err := open()
		if <-opening; !errors.Is(err, syscall.EMFILE) {
			return err
		}
	}
}

// sparingListener leaves callers in the backlog while descriptors are short.
type sparingListener struct{ net.Listener }

func (l sparingListener) Accept() (conn net.Conn, err error) {
	awaitFree(context.Background(), reservedOnAccept)
	err = RetryCrowded(func() error {
		conn, err = l.Listener.Accept()
		return err
	})
	return conn, err
}
