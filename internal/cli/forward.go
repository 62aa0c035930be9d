package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"tutti/internal/background"
	"tutti/internal/engine"
	"tutti/internal/proc"
	"tutti/internal/stack"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/session"
	"tutti/internal/text"
)

func (a *app) forwardCommand() *cobra.Command {
	var autoPorts bool
	command := &cobra.Command{
		Use:   "forward [SERVICE...]",
		Short: "Reach a stack on a cluster from this machine",
		Long: `Listen on 127.0.0.1 for each endpoint and each TCP entry of ports, until Ctrl-C. Each connection goes
to a pod that is ready then, so the addresses outlast updates, restarts and scaling.`,
		Example: `  tutti --target prod forward
  tutti --target prod forward db --auto-ports`,
		ValidArgsFunction: a.completeServices,
		RunE: a.run(func(ctx context.Context, services []string) error {
			return a.onStack(ctx, func(at *place) error { return a.forward(ctx, at, services, autoPorts) })
		}),
	}
	command.Flags().BoolVar(&autoPorts, "auto-ports", false, "move a port that is taken to a free one")
	a.jsonFlag(command)
	return command
}

// forwarding is one run of `forward`.
type forwarding struct {
	*app
	cluster   *cluster.Client
	services  []string
	autoPorts bool

	forwarders map[string]*session.Forwarder
	// listeners stay when their service goes, for its return. One that could not be opened is nil.
	listeners map[forwarded]net.Listener
	// complaints holds the last of each listener, which is not repeated until a connection has gone well.
	complaints sync.Map
}

type forwarded struct {
	service string
	stack.Forward
}

func (f forwarded) String() string { return f.service + " " + f.Name }

// forwardReport is one line of `forward --json`.
type forwardReport struct {
	Stack    string           `json:"stack"`
	Forwards []forwardAddress `json:"forwards"`
}

type forwardAddress struct {
	Service  string `json:"service"`
	Endpoint string `json:"endpoint"`
	stack.Address
	ContainerPort int `json:"container_port"`
}

func (a *app) forward(ctx context.Context, at *place, services []string, autoPorts bool) error {
	if at.ref.Triton() != nil {
		return stack.Invalidf("Triton forwards no ports; each machine has its own address, and `tutti ps` shows them")
	} else if at.ref.Cluster == nil {
		return stack.Invalidf("on this machine the addresses of %s are there already, and `tutti ps` shows them; for a stack on a cluster, pass --target", at.ref.Name)
	}
	status, err := at.Status(ctx, at.ref, engine.Selection{Services: services}, false)
	if err != nil {
		return err
	}
	f := &forwarding{
		app: a, cluster: cluster.New(*at.ref.Cluster, os.Environ()), services: services, autoPorts: autoPorts,
		forwarders: map[string]*session.Forwarder{}, listeners: map[forwarded]net.Listener{},
	}
	if err := f.check(status, at); err != nil {
		return err
	}
	if err := f.follow(ctx, status); err != nil {
		return err
	}
	a.notef("Forwarding until Ctrl-C.")
	a.keepTrying(ctx, "the stack's state", func() error {
		return at.Watch(ctx, at.ref, func(status engine.Status) error {
			a.warnOf(f.follow(ctx, status))
			return nil
		})
	})
	return context.Cause(ctx)
}

// check refuses a selection with nothing to forward.
func (f *forwarding) check(status engine.Status, at *place) error {
	const cure = "declare one under x-tutti.endpoints, as in {http: {port: 8080}}, or under `ports`"
	for _, name := range f.services {
		if i := slices.IndexFunc(status.Services, func(s engine.ServiceStatus) bool { return s.Name == name }); i < 0 {
			return fmt.Errorf("%s is not on the cluster; `tutti --target %s up -d %s` starts it", name, at.ref.Cluster.Target, name)
		} else if status.Services[i].Kind == stack.Resource && len(status.Services[i].Forwards) == 0 {
			return stack.Invalidf("tutti knows no port of the resource %s; `kubectl port-forward` reaches the Services of a chart", name)
		} else if len(status.Services[i].Forwards) == 0 {
			return stack.Invalidf("%s has no port to forward; %s", name, cure)
		}
	}
	switch {
	case len(status.Services) == 0:
		return fmt.Errorf("%s is not up in %s; `tutti --target %s up -d` starts it", status.Stack, at.ref.Cluster, at.ref.Cluster.Target)
	case !slices.ContainsFunc(status.Services, func(s engine.ServiceStatus) bool { return len(s.Forwards) > 0 }):
		return stack.Invalidf("no service of %s has a port to forward; %s", status.Stack, cure)
	}
	return nil
}

// follow sends new connections to the pods that are ready now, and opens the ports that are new.
func (f *forwarding) follow(ctx context.Context, status engine.Status) error {
	ready := map[string][]string{}
	var fresh []forwarded
	for _, service := range status.Services {
		for _, instance := range service.Instances {
			if instance.State.Up() {
				ready[service.Name] = append(ready[service.Name], instance.Name)
			}
		}
		for _, forward := range service.Forwards {
			if _, known := f.listeners[forwarded{service.Name, forward}]; !known && (len(f.services) == 0 || slices.Contains(f.services, service.Name)) {
				fresh = append(fresh, forwarded{service.Name, forward})
				f.forwarders[service.Name] = cmp.Or(f.forwarders[service.Name], session.NewForwarder(f.cluster))
			}
		}
	}
	for name, forwarder := range f.forwarders {
		forwarder.Use(ready[name])
	}
	if len(fresh) == 0 {
		return nil
	}
	first := len(f.listeners) == 0
	f.retire(status, fresh)
	report := forwardReport{Stack: status.Stack}
	err := withPortBook(f.home, status.ID, func(book portBook) error {
		var failures []error
		for _, forward := range fresh {
			listener, err := f.listen(book, forward)
			if f.listeners[forward], failures = listener, append(failures, err); err == nil {
				address := stack.LoopbackAddress(forward.Protocol, listener.Addr().(*net.TCPAddr).Port)
				report.Forwards = append(report.Forwards, forwardAddress{forward.service, forward.Name, address, forward.Port})
				go f.accept(ctx, listener, forward, f.forwarders[forward.service])
			}
		}
		return errors.Join(failures...)
	})
	if err != nil && first || len(report.Forwards) == 0 {
		return err
	}
	return errors.Join(err, f.print(report))
}

// retire closes the listeners of ports that have been changed, or whose number a new one needs.
func (f *forwarding) retire(status engine.Status, fresh []forwarded) {
	for old, listener := range f.listeners {
		current := slices.ContainsFunc(status.Services, func(s engine.ServiceStatus) bool {
			return s.Name == old.service && slices.Contains(s.Forwards, old.Forward)
		})
		if !current && slices.ContainsFunc(fresh, func(next forwarded) bool {
			return next.String() == old.String() || next.Publish != 0 && next.Publish == old.Publish
		}) {
			if delete(f.listeners, old); listener != nil {
				_ = listener.Close()
			}
		}
	}
}

func (f *forwarding) listen(book portBook, forward forwarded) (net.Listener, error) {
	port, err := book.port(forward.service, forward.Forward)
	if err != nil {
		return nil, err
	}
	if !f.autoPorts { // which alone keeps a port that was moved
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
	if !f.autoPorts {
		return nil, fmt.Errorf("%s: port %d %s; `tutti forward --auto-ports` takes a free one instead", forward, port, obstacle)
	}
	moved, err := book.pick(forward.service, forward.Forward)
	if err != nil {
		return nil, err
	}
	f.console.warn(fmt.Sprintf("%s: port %d %s, so it is on %d", forward, port, obstacle, moved))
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

func (f *forwarding) print(report forwardReport) error {
	if f.json {
		return printJSONLine(report)
	}
	var rows [][]span
	for _, a := range report.Forwards {
		rows = append(rows, []span{{plain, a.Service}, {plain, text.Escape(a.Endpoint)}, {cyan, a.URL}, {dim, "→ " + strconv.Itoa(a.ContainerPort)}})
	}
	var table strings.Builder
	printTable(&table, f.console.out, rows)
	return f.console.write(os.Stdout, []byte(table.String()))
}

func (f *forwarding) accept(ctx context.Context, listener net.Listener, forward forwarded, forwarder *session.Forwarder) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // as when this process has no more files to open
			f.complain(ctx, forward, err)
			_ = background.Sleep(ctx, 100*time.Millisecond)
			continue
		}
		go func() { f.complain(ctx, forward, forwarder.Serve(ctx, conn, forward.Port)) }()
	}
}

func (f *forwarding) complain(ctx context.Context, forward forwarded, err error) {
	if err == nil {
		f.complaints.Delete(forward)
	} else if last, _ := f.complaints.Swap(forward, err.Error()); last != err.Error() && ctx.Err() == nil {
		f.console.warn(fmt.Sprintf("%s: a connection was dropped: %s", forward, text.Escape(err.Error())))
	}
}
