package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

	"tutti/internal/stack"
	"tutti/internal/target/local/docker"
)

// bareStack brings containers up with the fewest engine calls. It knows only the fields that bench/ uses.
type bareStack struct {
	api  *client.Client
	name string
	// done holds, for each service, a channel that closes when it is ready or has completed.
	done map[string]chan struct{}
}

func containerFloor(s *stack.Stack) contender {
	return func(ctx context.Context, t *trial) ([]float64, error) {
		connection, err := docker.Resolve("", os.Environ())
		if err != nil {
			return nil, err
		}
		api, err := client.New(client.FromEnv, client.WithHost(connection.Host))
		if err != nil {
			return nil, err
		}
		b := bareStack{api: api, name: t.name, done: map[string]chan struct{}{}}
		for name := range s.Services {
			b.done[name] = make(chan struct{})
		}

		began := time.Now()
		if _, err := api.NetworkCreate(ctx, b.name, client.NetworkCreateOptions{}); err != nil {
			return nil, err
		}
		t.onEnd(b.remove)
		group, ctx := errgroup.WithContext(ctx)
		for _, service := range s.Services {
			group.Go(func() error { return b.bringUp(ctx, service) })
		}
		err = group.Wait()
		return []float64{time.Since(began).Seconds()}, err
	}
}

func (b bareStack) bringUp(ctx context.Context, service *stack.Service) error {
	// A creation that is cut short would be missed by the clean-up.
	created, err := b.api.ContainerCreate(context.WithoutCancel(ctx), b.request(service))
	if err != nil {
		return err
	}
	for _, dependency := range service.Dependencies() {
		select {
		case <-b.done[dependency]:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if _, err := b.api.ContainerStart(ctx, created.ID, client.ContainerStartOptions{}); err != nil {
		return err
	}
	if service.IsJob() {
		err = b.awaitSuccess(ctx, created.ID)
	} else if check := service.Healthcheck(); check != nil {
		command := check.Command()
		if command[0] == "pg_isready" { // the image's set-up server answers on the socket, but not on TCP
			command = slices.Concat(command, []string{"-h", "127.0.0.1"})
		}
		err = poll(ctx, 50*time.Millisecond, func() error { return b.exec(ctx, created.ID, command) })
	}
	if err != nil {
		return fmt.Errorf("%s: %w", service.Name, err)
	}
	close(b.done[service.Name])
	return nil
}

func (b bareStack) request(service *stack.Service) client.ContainerCreateOptions {
	c := service.Compose
	config := &container.Config{Image: c.Image, Cmd: c.Command}
	for key, value := range c.Environment {
		config.Env = append(config.Env, key+"="+stack.Value(value))
	}
	host := &container.HostConfig{Init: c.Init, NetworkMode: container.NetworkMode(b.name), PortBindings: network.PortMap{}}
	for _, port := range c.Ports {
		host.PortBindings[network.MustParsePort(strconv.Itoa(int(port.Target)))] =
			[]network.PortBinding{{HostIP: netip.MustParseAddr(port.HostIP), HostPort: port.Published}}
	}
	// An anonymous volume costs what a named one does, and goes with its container.
	for _, volume := range c.Volumes {
		config.Volumes = map[string]struct{}{volume.Target: {}}
	}
	return client.ContainerCreateOptions{
		Name: b.name + "-" + service.Name, Config: config, HostConfig: host,
		NetworkingConfig: &network.NetworkingConfig{EndpointsConfig: map[string]*network.EndpointSettings{b.name: {Aliases: []string{service.Name}}}},
	}
}

func (b bareStack) awaitSuccess(ctx context.Context, id string) error {
	wait := b.api.ContainerWait(ctx, id, client.ContainerWaitOptions{})
	select {
	case result := <-wait.Result:
		return exitError(int(result.StatusCode))
	case err := <-wait.Error:
		return err
	}
}

func (b bareStack) exec(ctx context.Context, id string, command []string) error {
	created, err := b.api.ExecCreate(ctx, id, client.ExecCreateOptions{Cmd: command, AttachStdout: true})
	if err != nil {
		return err
	}
	attached, err := b.api.ExecAttach(ctx, created.ID, client.ExecAttachOptions{})
	if err != nil {
		return err
	}
	defer attached.Close()
	if _, err := io.Copy(io.Discard, attached.Reader); err != nil {
		return err
	}
	for {
		result, err := b.api.ExecInspect(ctx, created.ID, client.ExecInspectOptions{})
		if err != nil {
			return err
		}
		if !result.Running {
			return exitError(result.ExitCode)
		}
	}
}

func exitError(code int) error {
	if code != 0 {
		return fmt.Errorf("exit code %d", code)
	}
	return nil
}

func (b bareStack) remove(ctx context.Context) error {
	defer b.api.Close()
	var group errgroup.Group
	for service := range b.done {
		group.Go(func() error {
			_, err := b.api.ContainerRemove(ctx, b.name+"-"+service, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
			if cerrdefs.IsNotFound(err) {
				return nil
			}
			return err
		})
	}
	containers := group.Wait()
	_, err := b.api.NetworkRemove(ctx, b.name, client.NetworkRemoveOptions{})
	return errors.Join(containers, err)
}
