package local

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
)

// forwardingTimeout bounds the wait, since a tunnel to an engine's socket looks the same and forwards no port.
const forwardingTimeout = 10 * time.Second

// awaitForwarding waits until a new container's published ports are open on this machine. An engine in a virtual
// machine publishes them there, and Colima, for one, notices that and forwards them seconds later.
func (r *rollout) awaitForwarding(ctx context.Context, id string) error {
	instance, _ := r.view.Get(id)
	engine, began := r.docker(), time.Now()
	if engine == nil || instance.Kind != stack.Container || !engine.Local() {
		return nil
	}
	for _, port := range instance.Ports {
		onLoopback := port.Everywhere() || net.ParseIP(port.HostIP).IsLoopback()
		if port.Published == 0 || port.Protocol != "tcp" || !onLoopback || driver.PortTaken(port.HostIP, port.Published, "tcp") {
			continue
		}
		if facts, err := engine.Facts(ctx); err != nil || facts.SharesMachine || facts.OwnNetwork {
			return err
		}
		for !isOpen(ctx, port.Published) && r.live(id) {
			if time.Since(began) > forwardingTimeout {
				r.Warn(fmt.Sprintf("the engine publishes port %d, but nothing forwards it to this machine", port.Published))
				return nil
			}
			r.Progress(fmt.Sprintf("waiting for port %d to be forwarded to this machine", port.Published))
			if err := background.Sleep(ctx, 50*time.Millisecond); err != nil {
				return err
			}
		}
	}
	return nil
}

// isOpen takes either loopback address, since a forwarder need not mirror each of the engine's.
func isOpen(ctx context.Context, port int) bool {
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", net.JoinHostPort("localhost", strconv.Itoa(port)))
	if err == nil {
		conn.Close()
	}
	return err == nil
}
