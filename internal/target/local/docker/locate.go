package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"syscall"

	"github.com/moby/moby/client"

	"tutti/internal/host/gateway"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// Holder says which port of a container is reached at an address, unless the address is not the engine's to move.
func (d *Driver) Holder(instance stack.Instance, address string) (gateway.Container, bool) {
	engine, _ := json.Marshal(d.connection) // plain data always marshals
	holder := gateway.Container{Engine: string(engine), ID: instance.ID, Unwatched: d.reconnecting.Load()}
	host, port, _ := net.SplitHostPort(address)
	if holder.Network = instance.Attached[host]; holder.Network != "" {
		holder.Port, _ = strconv.Atoi(port)
		return holder, true
	}
	for _, p := range instance.Ports {
		if p.Published != 0 && p.Protocol == "tcp" && p.Address() == address {
			holder.Port = p.Target
			return holder, true
		}
	}
	return holder, false
}

// locators holds a *Driver for each gateway.Container's Engine.
var locators sync.Map

// Locate implements gateway.Locator for what Holder returns.
func Locate(ctx context.Context, holder gateway.Container) (string, error) {
	known, ok := locators.Load(holder.Engine)
	if !ok {
		var connection target.Connection
		if err := json.Unmarshal([]byte(holder.Engine), &connection); err != nil {
			return "", err
		}
		d, err := New(connection, "", nil)
		if err != nil {
			return "", err
		}
		known, _ = locators.LoadOrStore(holder.Engine, d)
	}
	found, err := known.(*Driver).api().ContainerInspect(ctx, holder.ID, client.ContainerInspectOptions{})
	if ctx.Err() == nil && (client.IsErrConnectionFailed(err) || errors.Is(err, syscall.ENOENT)) {
		return "", gateway.ErrNoEngine
	} else if err != nil {
		return "", plain(err)
	}
	instance := instanceOf(&found.Container, nil)
	address := instance.PublishedAddress(holder.Port)
	if holder.Network != "" {
		address = ""
		if settings := stack.Value(found.Container.NetworkSettings).Networks[holder.Network]; settings != nil && settings.IPAddress.IsValid() {
			address = net.JoinHostPort(settings.IPAddress.String(), strconv.Itoa(holder.Port))
		}
	}
	if address == "" || instance.Phase != stack.PhaseRunning && instance.Phase != stack.PhasePaused {
		return "", fmt.Errorf("%s does not run", instance.Name)
	}
	return address, nil
}
