package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"tutti/internal/host/background"
)

// A gateway that is asked to retire gives up its lock and serves on. The next one to start takes its listeners, so
// that no port is ever closed, and the retired one stays for the connections that it has.

const (
	// successorTimeout is how long it waits for that before it takes its place again.
	successorTimeout = background.StartTimeout + 10*time.Second
	// idleGrace is how long idle connections stay. A busy caller is told to reconnect sooner, by its next answer,
	// which unlike a close cannot cross a request on its way.
	idleGrace = 5 * time.Second
	// backlogGrace is for the callers that reached a unix socket just before the successor's took its path.
	backlogGrace = time.Second
	// longestRetirement ends the streams and TCP connections that are left.
	longestRetirement = time.Hour
)

// retirement is the socket on which a gateway is reached after it has given up its own.
type retirement struct {
	socket    *socketListener
	server    http.Server
	succeeded chan struct{}
}

// retire may be repeated.
func (g *gateway) retire() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.retirement != nil {
		return nil
	}
	socket, err := listenOnSocket(process(g.dir).Retired(os.Getpid()).Socket())
	if err != nil {
		return err
	}
	r, mux := &retirement{socket: socket, succeeded: make(chan struct{})}, g.routesAPI()
	mux.HandleFunc("GET "+handoverPath, func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			defer conn.Close()
			if err := g.handOver(r, conn.(*net.UnixConn)); err != nil {
				errorLog.Printf("cannot hand over to a successor: %v", err)
			}
		}
	})
	g.retirement, r.server.Handler, r.server.ErrorLog = r, mux, errorLog
	go func() { _ = r.server.Serve(socket) }() // it returns when it is closed
	return nil
}

// handOver sends a byte with each listener, a zero, and the routes. The successor answers once it serves them.
func (g *gateway) handOver(r *retirement, successor *net.UnixConn) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.retirement != r || g.load.leaving.Load() {
		return nil
	}
	_ = successor.SetDeadline(time.Now().Add(background.StartTimeout)) // a closed connection fails the writes too
	var listeners []net.Listener
	for route := range g.routes {
		if route.port != nil {
			listeners = append(listeners, route.port)
		}
	}
	for _, f := range g.fronts {
		listeners = append(listeners, f.listeners...)
	}
	for _, listener := range listeners {
		if err := sendListener(successor, listener.(*net.TCPListener)); err != nil {
			return err
		}
	}
	routes, _ := json.Marshal(g.specs()) // plain data always marshals
	if _, err := successor.Write(append([]byte{0}, routes...)); err != nil {
		return err
	}
	if _, err := io.ReadFull(successor, make([]byte, 1)); err != nil {
		return err
	}
	g.load.leaving.Store(true)
	closeAll(listeners)
	g.keepCertificates(g.sites.Load().hosts, nil)
	close(r.succeeded)
	return nil
}

func sendListener(to *net.UnixConn, listener *net.TCPListener) error {
	raw, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) { _, _, sendErr = to.WriteMsgUnix([]byte{1}, syscall.UnixRights(int(fd)), nil) })
	return errors.Join(err, sendErr)
}

// seeOutRetirement is for when the gateway's own socket has closed. It reports whether the gateway has to take its
// place again, because it has retired and no successor has come.
func (g *gateway) seeOutRetirement(ctx context.Context) (resume bool) {
	g.mu.Lock()
	r := g.retirement
	g.mu.Unlock()
	if r == nil {
		return false
	}
	defer r.server.Close()
	select {
	case <-r.succeeded:
	case <-ctx.Done():
		return false
	case <-time.After(g.successorTimeout):
	}
	g.mu.Lock()
	if resume = !g.load.leaving.Load(); resume {
		g.retirement = nil
	}
	g.mu.Unlock()
	if !resume {
		g.finishConnections(ctx, r)
	}
	return resume
}

func (g *gateway) finishConnections(ctx context.Context, r *retirement) {
	ctx, cancel := context.WithTimeout(ctx, longestRetirement)
	defer cancel()
	defer time.AfterFunc(backlogGrace, g.closeSockets).Stop()
	defer time.AfterFunc(idleGrace, g.closeIdleConnections).Stop()
	recalls := make(chan os.Signal, 1)
	signal.Notify(recalls, background.RecallSignal)
	defer signal.Stop(recalls)
	for pause := time.Millisecond; g.load.open.Load() > 0; pause = min(2*pause, time.Second) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		case <-recalls:
			if !r.socket.inPlace() { // with the folder deleted, a daemon would take it for its successor's rival
				return
			}
		}
	}
}

func (g *gateway) closeSockets() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for r := range g.routes {
		r.useSocket(nil)
	}
}

func (g *gateway) closeIdleConnections() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, f := range g.fronts {
		f.retire()
	}
	for r := range g.routes {
		r.useNames("")
		go r.http.shutDown(r.life)
	}
}
