package local

import (
	"context"
	"fmt"
	"sync"

	"tutti/internal/host/gateway"
	"tutti/internal/host/proc"
	"tutti/internal/host/supervisor"
	"tutti/internal/stack"
	"tutti/internal/target/local/docker"
	"tutti/internal/target/local/driver"
	"tutti/internal/text"
)

// portCheck finds who holds ports, asking the engine at most once.
type portCheck struct {
	*Target
	publishers func() ([]docker.Publisher, error)
}

func (t *Target) checkPorts(ctx context.Context) portCheck {
	return portCheck{t, sync.OnceValues(func() ([]docker.Publisher, error) { return t.docker().Publishers(ctx) })}
}

// holder describes what keeps an instance of some kind from binding a port, or returns "".
func (c portCheck) holder(port stack.Port, binder stack.Kind) string {
	engine := c.docker()
	here := binder == stack.Process || engine.Local()
	taken := here && driver.PortTaken(port.HostIP, port.Published, port.Protocol)
	if engine != nil && (binder == stack.Container || taken && engine.Local()) {
		publishers, _ := c.publishers() // without them the holder is only named less well
		for _, publisher := range publishers {
			if publisher.Port.Collides(port) {
				return publisher.Description
			}
		}
	}
	if taken {
		return hostHolder(port.Published)
	}
	return ""
}

func hostHolder(port int) string {
	holder, found := proc.PortHolder(port, 0)
	if !found {
		return "a process of another user"
	}
	description := fmt.Sprintf("the process %s (pid %d)", text.Printable(holder.Name), holder.PID)
	args := proc.Args(holder.PID)
	switch instance := supervisor.InstanceOf(holder.PID); {
	case len(args) == 3 && args[0] == "tutti" && args[1] == "gateway":
		return text.Printable(gateway.DescribePort(args[2], port))
	case instance != "":
		return text.Printable(instance) + ", " + description
	}
	return description
}

func portFailure(service string, port stack.Port, holder string, movable bool) *stack.Failure {
	failure := &stack.Failure{Service: service, Reason: fmt.Sprintf("port %d is taken by %s", port.Published, holder), Next: "stop that, or change the port"}
	if movable {
		failure.Next = "stop that, change the port, or run `tutti up --auto-ports`"
	}
	return failure
}
