package cli

import (
	"cmp"
	"context"
	"net"
	"sync/atomic"

	"tutti/internal/api"
	"tutti/internal/core"
	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
)

// serverDashboard brings a server's dashboard to a port of this machine, until an interrupt. The server opens none.
func (a *app) serverDashboard(ctx context.Context, address string, open bool) error {
	link := a.server.Link
	connection, err := link.Connection()
	if err != nil {
		return err
	}
	free, _ := driver.FreePort(func(int) bool { return false }) // with 0, the system picks
	listener, err := net.Listen("tcp", cmp.Or(address, stack.Loopback(free)))
	if err != nil {
		return stack.Invalidf("the dashboard cannot %v; choose another address with --listen", err)
	}
	defer listener.Close()
	var socket atomic.Pointer[string]
	return a.client.OpenPrivateDashboard(ctx, core.Ref{Connection: connection}, listener.Addr().String(), func(opened api.PrivateDashboard) error {
		if socket.Swap(&opened.Socket) != nil { // a new daemon's
			return nil
		}
		go func() {
			for {
				caller, err := listener.Accept()
				if err != nil {
					return
				}
				go func() { _ = link.Forward(caller, "unix", *socket.Load()) }() // a lost link ends the command
			}
		}()
		return a.showDashboard(opened.Dashboard, open, "Ctrl-C")
	})
}
