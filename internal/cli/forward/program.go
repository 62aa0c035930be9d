package forward

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync/atomic"

	"tutti/internal/core"
	"tutti/internal/host/home"
	"tutti/internal/host/proc"
	"tutti/internal/server"
	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
	"tutti/internal/wire"
)

// Program has this machine's ports for a program that takes the place of a server's service: those that it listens on,
// and the tunnels through which it calls the others.
type Program struct {
	service, bookID string
	ports           *Ports
	routes          *tunnelRoutes
	// own holds the program's ports by endpoint, and tunnels those of the tunnels by name.
	own, tunnels map[string]int
}

// NewProgram opens nothing yet.
func NewProgram(link *server.Link, dir home.Dir, stackID, service string, warn func(string)) *Program {
	routes := &tunnelRoutes{link: link}
	return &Program{
		service: service, bookID: bookOf(link, stackID), routes: routes, tunnels: map[string]int{},
		ports: New(routes, Options{Home: dir, AutoPorts: true, Warn: warn}),
	}
}

// CheckChosen refuses a port on which the callers would go back to the server, and so round for ever.
func CheckChosen(chosen map[string]int) error {
	for _, port := range chosen {
		if holder, found := proc.PortHolder(port, 0); found && holder.Name == "tutti" && slices.Contains(proc.Args(holder.PID), "forward") {
			return stack.Invalidf("--port: `tutti forward` listens on %d; choose another for the program", port)
		}
	}
	return nil
}

// Settle says where the program is to listen, by endpoint.
func (p *Program) Settle(detours []stack.Detour) (map[string]int, error) {
	key := func(detour stack.Detour) string { return p.service + "/program for " + detour.Endpoint }
	err := withPortBook(p.ports.Home, p.bookID, func(book portBook) (err error) {
		remembered := map[string]int{}
		for _, detour := range detours {
			remembered[detour.Endpoint] = book[key(detour)].Port
		}
		if p.own, err = driver.DetourPorts(detours, remembered, book.has); err != nil {
			return err
		}
		maps.DeleteFunc(book, func(_ string, booked bookedPort) bool { return p.listensOn(booked.Port) }) // or a tunnel could take it
		for _, detour := range detours {
			book[key(detour)] = bookedPort{Port: p.own[detour.Endpoint]}
		}
		return nil
	})
	return p.own, err
}

func (p *Program) listensOn(port int) bool {
	return slices.Contains(slices.Collect(maps.Values(p.own)), port)
}

// Environment asks for the service's variables, and opens the tunnels that those need. Called again, it has the
// tunnels follow containers that have moved.
func (p *Program) Environment(ctx context.Context, ask func(core.EnvironmentQuery) (core.Environment, error)) (core.Environment, error) {
	for {
		environment, err := ask(core.EnvironmentQuery{Service: p.service, Remote: true, TunnelPorts: p.tunnels})
		if err != nil {
			return environment, err
		}
		p.routes.tunnels.Store(&environment.Tunnels)
		known := len(p.tunnels)
		for _, name := range slices.Sorted(maps.Keys(environment.Tunnels)) {
			if p.tunnels[name] == 0 {
				if p.tunnels[name], err = p.open(ctx, environment.Tunnels[name]); err != nil {
					delete(p.tunnels, name)
					return environment, err
				}
			}
		}
		if len(p.tunnels) == known {
			return environment, nil
		}
	}
}

// open takes a tunnel's usual port only where the program may count on it, since the program may want that for itself.
func (p *Program) open(ctx context.Context, tunnel wire.Tunnel) (int, error) {
	forward := stack.Forward{Name: fmt.Sprintf("%d for %s", tunnel.Port, p.service), Port: tunnel.Port, Protocol: stack.TCP}
	if tunnel.Implied && !p.listensOn(tunnel.Port) && driver.Bindable(tunnel.Port) {
		forward.Publish = tunnel.Port
	}
	opened, err := p.ports.open(ctx, p.bookID, []forwarded{{tunnel.Service, forward}})
	if err != nil {
		return 0, err
	}
	if port := opened[0].Port; tunnel.Implied && port != tunnel.Port {
		p.ports.Warn(fmt.Sprintf("%s is on port %d here, since %d is not free; your program must not take that one for granted", tunnel.Service, port, tunnel.Port))
	}
	return opened[0].Port, nil
}

// tunnelRoutes sends each connection to where its tunnel leads at that moment.
type tunnelRoutes struct {
	link    *server.Link
	tunnels atomic.Pointer[map[string]wire.Tunnel]
}

func (r *tunnelRoutes) Serve(_ context.Context, caller net.Conn, service string, forward stack.Forward) error {
	for _, tunnel := range *r.tunnels.Load() {
		if tunnel.Service == service && tunnel.Port == forward.Port {
			return r.link.Forward(caller, "tcp", tunnel.Address)
		}
	}
	return errors.Join(errors.New("it is not running"), caller.Close())
}
