// Package forward brings the ports of a stack on a cluster or a server to this machine, for `forward` and `intercept`.
package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"tutti/internal/core"
	"tutti/internal/host/background"
	"tutti/internal/host/home"
	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// Options say what is forwarded.
type Options struct {
	Home home.Dir
	// Services are the ones to forward; none means all.
	Services []string
	// AutoPorts moves a port that is taken to a free one.
	AutoPorts bool
	Warn      func(message string)
}

// Ports are the listeners for one stack.
type Ports struct {
	Options
	routes Carrier
	// listeners stay when their service goes, for its return. One that could not be opened is nil.
	listeners map[forwarded]net.Listener
	// complaints holds the last of each listener, which is not repeated until a connection has gone well.
	complaints sync.Map
}

// New opens nothing yet.
func New(routes Carrier, options Options) *Ports {
	return &Ports{Options: options, routes: routes, listeners: map[forwarded]net.Listener{}}
}

type forwarded struct {
	service string
	stack.Forward
}

func (f forwarded) String() string { return f.service + " " + f.Name }

// Opened is a port that is listened on.
type Opened struct {
	Service  string `json:"service"`
	Endpoint string `json:"endpoint"`
	stack.Address
	ContainerPort int `json:"container_port"`
}

// Follow opens the ports that are new in a status that its routes have followed. It returns those even if others have
// failed, except the first time.
func (p *Ports) Follow(ctx context.Context, status core.Status) (opened []Opened, err error) {
	var fresh []forwarded
	for _, service := range status.Services {
		for _, forward := range service.Forwards {
			if _, known := p.listeners[forwarded{service.Name, forward}]; !known && (len(p.Services) == 0 || slices.Contains(p.Services, service.Name)) {
				fresh = append(fresh, forwarded{service.Name, forward})
			}
		}
	}
	if len(fresh) == 0 {
		return nil, nil
	}
	first := len(p.listeners) == 0
	p.retire(status, fresh)
	if opened, err = p.open(ctx, status.ID, fresh); err != nil && first {
		return nil, err
	}
	return opened, err
}

func (p *Ports) open(ctx context.Context, bookID string, fresh []forwarded) (opened []Opened, err error) {
	err = withPortBook(p.Home, bookID, func(book portBook) error {
		var failures []error
		for _, forward := range fresh {
			listener, err := p.listen(book, forward)
			if p.listeners[forward], failures = listener, append(failures, err); err == nil {
				address := stack.LoopbackAddress(forward.Protocol, listener.Addr().(*net.TCPAddr).Port)
				opened = append(opened, Opened{forward.service, forward.Name, address, forward.Port})
				go p.accept(ctx, listener, forward)
			}
		}
		return errors.Join(failures...)
	})
	return opened, err
}

// retire closes the listeners of ports that have been changed, or whose number a new one needs.
func (p *Ports) retire(status core.Status, fresh []forwarded) {
	for old, listener := range p.listeners {
		current := slices.ContainsFunc(status.Services, func(s core.ServiceStatus) bool {
			return s.Name == old.service && slices.Contains(s.Forwards, old.Forward)
		})
		if !current && slices.ContainsFunc(fresh, func(next forwarded) bool {
			return next.String() == old.String() || next.Publish != 0 && next.Publish == old.Publish
		}) {
			if delete(p.listeners, old); listener != nil {
				_ = listener.Close()
			}
		}
	}
}

func (p *Ports) listen(book portBook, forward forwarded) (net.Listener, error) {
	port, err := book.port(forward.service, forward.Forward)
	if err != nil {
		return nil, err
	}
	if !p.AutoPorts { // which alone keeps a port that was moved
		port = cmp.Or(forward.Publish, port)
	}
	listener, err := net.Listen("tcp4", stack.Loopback(port))
	if err == nil {
		book.note(forward.service, forward.Forward, port)
		return listener, nil
	}
	var obstacle string
	switch {
	case errors.Is(err, syscall.EACCES):
		obstacle = "needs root on this machine"
	case errors.Is(err, syscall.EADDRINUSE):
		obstacle = "is taken by " + portHolder(port)
	default:
		return nil, fmt.Errorf("%s: %w", forward, err)
	}
	if !p.AutoPorts {
		return nil, fmt.Errorf("%s: port %d %s; `tutti forward --auto-ports` takes a free one instead", forward, port, obstacle)
	}
	moved, err := book.pick(forward.service, forward.Forward)
	if err != nil {
		return nil, err
	}
	p.Warn(fmt.Sprintf("%s: port %d %s, so it is on %d", forward, port, obstacle, moved))
	return net.Listen("tcp4", stack.Loopback(moved))
}

func portHolder(port int) string {
	holder, found := proc.PortHolder(port, 0)
	args := proc.Args(holder.PID)
	switch {
	case !found:
		return "a process of another user"
	case holder.PID == os.Getpid():
		return "another service of the stack"
	case len(args) == 3 && args[0] == "tutti" && args[1] == "gateway":
		return "an endpoint of a stack on this machine"
	}
	return fmt.Sprintf("the process %s (pid %d)", text.Printable(holder.Name), holder.PID)
}

func (p *Ports) accept(ctx context.Context, listener net.Listener, forward forwarded) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // as when this process has no more files to open
			p.complain(ctx, forward, err)
			_ = background.Sleep(ctx, 100*time.Millisecond)
			continue
		}
		go func() { p.complain(ctx, forward, p.routes.Serve(ctx, conn, forward.service, forward.Forward)) }()
	}
}

func (p *Ports) complain(ctx context.Context, forward forwarded, err error) {
	if err == nil {
		p.complaints.Delete(forward)
	} else if last, _ := p.complaints.Swap(forward, err.Error()); last != err.Error() && ctx.Err() == nil {
		p.Warn(fmt.Sprintf("%s: a connection was dropped: %s", forward, text.Escape(err.Error())))
	}
}
