package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"tutti/internal/host/background"
)

// No version may change these two, or what is sent on the second.
const (
	retirePath   = "/v1/retire"
	handoverPath = "/v1/handover"
)

// inherit takes the listeners and routes of a gateway that has retired, and remembers all those that still have
// connections. It comes before any request, and any caller is accepted only afterwards.
func (g *gateway) inherit(ctx context.Context) {
	defer close(g.inherited)
	for _, retired := range process(g.dir).Predecessors() {
		conn, err := retired.Dial(ctx)
		if errors.Is(err, background.ErrNotRunning) {
			removeDeadSocket(retired.Socket())
			continue
		}
		if err == nil {
			err = errors.Join(g.takeOver(ctx, conn.(*net.UnixConn)), conn.Close())
		}
		if err != nil {
			errorLog.Printf("cannot take over from a retired gateway: %v", err)
		}
		g.predecessors = append(g.predecessors, background.NewClient(retired))
	}
}

func (g *gateway) takeOver(ctx context.Context, from *net.UnixConn) error {
	_ = from.SetDeadline(time.Now().Add(background.StartTimeout / 2)) // a closed connection fails the write too
	if _, err := io.WriteString(from, "GET "+handoverPath+" HTTP/1.0\r\n\r\n"); err != nil {
		return err
	}
	g.binder.inherited = map[string]net.Listener{}
	defer func() {
		closeAll(slices.Collect(maps.Values(g.binder.inherited)))
		g.binder.inherited = nil
	}()
	for {
		listener, err := receiveListener(from)
		if errors.Is(err, io.EOF) {
			return nil // it has had a successor already
		} else if err != nil {
			return err
		} else if listener == nil {
			break
		}
		address := listener.Addr().(*net.TCPAddr)
		g.binder.inherited[listenerKey(address.IP.String(), address.Port)] = listener
	}
	var stacks map[string][]Route
	if err := json.NewDecoder(from).Decode(&stacks); err != nil {
		return err
	}
	var errs []error
	for id, routes := range stacks {
		for _, route := range routes {
			errs = append(errs, g.put(ctx, id, route)) // the daemon puts whichever are missing
		}
	}
	_, err := from.Write([]byte{0})
	return errors.Join(append(errs, err)...)
}

// receiveListener returns nil after the last.
func receiveListener(from *net.UnixConn) (net.Listener, error) {
	more, control := make([]byte, 1), make([]byte, syscall.CmsgSpace(4))
	n, size, _, _, err := from.ReadMsgUnix(more, control)
	if err == nil && n == 0 {
		err = io.EOF
	}
	if err != nil || more[0] == 0 {
		return nil, err
	}
	var fds []int
	messages, err := syscall.ParseSocketControlMessage(control[:size])
	if len(messages) == 1 {
		fds, err = syscall.ParseUnixRights(&messages[0])
	}
	if len(fds) != 1 {
		return nil, errors.Join(fmt.Errorf("%d descriptors came in place of a listener", len(fds)), err)
	}
	file := os.NewFile(uintptr(fds[0]), "listener")
	defer file.Close()
	return net.FileListener(file)
}

// alsoOnPredecessors repeats a call on the retired gateways, whose callers must follow an update too. wait is how long
// the call itself may take.
func (g *gateway) alsoOnPredecessors(r *http.Request, in any, wait time.Duration) {
	if g.load.leaving.Load() { // the successor calls them all
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), wait+10*time.Second)
	defer cancel()
	var calls sync.WaitGroup
	for _, retired := range g.predecessors {
		calls.Go(func() { _ = retired.Call(ctx, r.Method, r.URL.RequestURI(), in, nil) }) // most have long gone
	}
	calls.Wait()
}
