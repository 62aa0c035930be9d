package main

import (
	"context"
	"io"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

	"tutti/internal/stack"
	"tutti/internal/target/local/docker"
)

// processFloor forks the processes of a chain one after another, with no shell between.
func processFloor(s *stack.Stack) contender {
	order, _ := stack.Order(s.Names(), func(name string) []string { return s.Services[name].Dependencies() })
	return func(t *trial) []float64 {
		began := time.Now()
		for _, name := range order {
			command := s.Services[name].Tutti.Process.Command
			t.spawn(s.Dir, t.tool(strings.Fields(command[len(command)-1])...).command())
			poll(t.ctx, time.Millisecond, func() { expectAnswer(t.ctx, readyURL(s.Services[name])) })
		}
		return []float64{time.Since(began).Seconds()}
	}
}

func readyURL(service *stack.Service) string {
	return "http://" + stack.Loopback(service.Tutti.Endpoints["http"].Port) + service.Tutti.Ready.HTTP
}

// containerFloor brings containers up with the fewest engine calls. It knows only the fields that bench/ uses.
func containerFloor(s *stack.Stack) contender {
	return func(t *trial) []float64 {
		api := must(client.New(client.FromEnv, client.WithHost(must(docker.Resolve("", os.Environ())).Host)))
		defer api.Close()
		// done holds, for each service, a channel that closes when it is ready or has completed.
		done, remove := map[string]chan struct{}{}, []string{"docker", "rm", "--force", "--volumes"}
		for name := range s.Services {
			done[name], remove = make(chan struct{}), append(remove, t.name+"-"+name)
		}

		began := time.Now()
		must(api.NetworkCreate(t.ctx, t.name, client.NetworkCreateOptions{}))
		t.onEnd(func() { t.run("docker", "network", "rm", t.name) })
		t.onEnd(func() { t.run(remove...) })
		group, ctx := errgroup.WithContext(t.ctx)
		for _, service := range s.Services {
			group.Go(func() error { return try(func() { bringUp(ctx, api, t.name, service, done) }) })
		}
		check(group.Wait())
		return []float64{time.Since(began).Seconds()}
	}
}

func bringUp(ctx context.Context, api *client.Client, project string, service *stack.Service, done map[string]chan struct{}) {
	// A creation that is cut short would be missed by the clean-up.
	id := must(api.ContainerCreate(context.WithoutCancel(ctx), createOptions(project, service))).ID
	for _, dependency := range service.Dependencies() {
		select {
		case <-done[dependency]:
		case <-ctx.Done():
		}
	}
	must(api.ContainerStart(ctx, id, client.ContainerStartOptions{}))
	if service.IsJob() {
		wait := api.ContainerWait(ctx, id, client.ContainerWaitOptions{})
		select {
		case result := <-wait.Result:
			expect(result.StatusCode == 0, "%s exited with code %d", service.Name, result.StatusCode)
		case err := <-wait.Error:
			check(err)
		}
	} else if healthcheck := service.Healthcheck(); healthcheck != nil {
		command := healthcheck.Command()
		if command[0] == "pg_isready" { // the image's set-up server answers on the socket, but not on TCP
			command = slices.Concat(command, []string{"-h", "127.0.0.1"})
		}
		poll(ctx, 50*time.Millisecond, func() { expect(execIn(ctx, api, id, command) == 0, "the check of %s fails", service.Name) })
	}
	close(done[service.Name])
}

func createOptions(project string, service *stack.Service) client.ContainerCreateOptions {
	c := service.Compose
	config := &container.Config{Image: c.Image, Cmd: c.Command}
	for key, value := range c.Environment {
		config.Env = append(config.Env, key+"="+stack.Value(value))
	}
	host := &container.HostConfig{Init: c.Init, NetworkMode: container.NetworkMode(project), PortBindings: network.PortMap{}}
	for _, port := range c.Ports {
		host.PortBindings[network.MustParsePort(strconv.Itoa(int(port.Target)))] =
			[]network.PortBinding{{HostIP: netip.MustParseAddr(port.HostIP), HostPort: port.Published}}
	}
	// An anonymous volume costs what a named one does, and goes with its container.
	for _, volume := range c.Volumes {
		config.Volumes = map[string]struct{}{volume.Target: {}}
	}
	return client.ContainerCreateOptions{
		Name: project + "-" + service.Name, Config: config, HostConfig: host,
		NetworkingConfig: &network.NetworkingConfig{EndpointsConfig: map[string]*network.EndpointSettings{project: {Aliases: []string{service.Name}}}},
	}
}

func execIn(ctx context.Context, api *client.Client, id string, command []string) (exitCode int) {
	created := must(api.ExecCreate(ctx, id, client.ExecCreateOptions{Cmd: command, AttachStdout: true}))
	attached := must(api.ExecAttach(ctx, created.ID, client.ExecAttachOptions{}))
	defer attached.Close()
	must(io.Copy(io.Discard, attached.Reader))
	for {
		if result := must(api.ExecInspect(ctx, created.ID, client.ExecInspectOptions{})); !result.Running {
			return result.ExitCode
		}
	}
}
