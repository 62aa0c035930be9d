package gateway

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"tutti/internal/background"
)

// Relay is the main function of a relay container, which carries a service's name on its networks. Each of
// forwards is PORT=SOCKET: what arrives on the port goes to that socket of the gateway.
func Relay(ctx context.Context, forwards []string) error {
	failed := make(chan error, len(forwards))
	for _, forward := range forwards {
		port, socket, _ := strings.Cut(forward, "=")
		number, err := strconv.Atoi(port)
		if err != nil {
			return fmt.Errorf("%q is not PORT=SOCKET", forward)
		}
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{Port: number})
		if err != nil {
			return err
		}
		defer listener.Close()
		go func() {
			for {
				caller, err := listener.AcceptTCP()
				if err != nil {
					failed <- err
					return
				}
				go relay(ctx, caller, socket)
			}
		}()
	}
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	}
}

// relay holds the caller while the gateway is being replaced.
func relay(ctx context.Context, caller *net.TCPConn, socket string) {
	defer caller.Close()
	const patience = 10 * time.Second
	for began := time.Now(); time.Since(began) < patience; {
		if gateway, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket}); err == nil {
			defer gateway.Close()
			tunnel(ctx, caller, gateway)
			return
		}
		if background.Sleep(ctx, 20*time.Millisecond) != nil {
			return
		}
	}
}
