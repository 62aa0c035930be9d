package daemon

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"

	"tutti/internal/api"
	"tutti/internal/core"
	"tutti/internal/host/home"
	"tutti/internal/server"
	"tutti/internal/server/ship"
	"tutti/internal/stack"
	"tutti/internal/target/local/docker"
)

// RunAgent is the main function of a server's end of a link.
func RunAgent(ctx context.Context, version string) error {
	dir, err := home.Open()
	if err != nil {
		return err
	}
	hello := server.Hello{Build: server.OwnBuild(version), Home: string(dir), Env: os.Environ(), Stamp: api.Stamp(), Warnings: dir.PendingWarnings()}
	engine, err := docker.Resolve("", hello.Env)
	if err == nil && !strings.HasPrefix(engine.Host, "unix://") {
		err = errors.New("the engine is " + engine.Host + ", and not one of the server's own; unset DOCKER_HOST there, or run `docker context use default`")
	}
	if err != nil {
		hello.EngineError = err.Error()
	} else {
		hello.Engine = &engine
	}
	open := sync.OnceValues(func() (*docker.Driver, error) { return OpenEngine(ctx, stack.Value(hello.Engine), "") })
	receiver := ship.Handler(dir.Shipped(), stack.Server{Home: hello.Home}.Projects(), engine)
	client := api.NewClient(dir, hello.Env)
	agent := &server.Agent{Hello: hello, Daemon: client, Transfers: receiver, KeepImage: receiver.HasImage}
	agent.Wake = func(ctx context.Context) { _, _ = client.Wake(ctx) } // no one is left to tell
	agent.OwnerOf = func(ctx context.Context, name string) *stack.Checkout {
		status, _ := client.Status(ctx, core.Ref{Name: name, Connection: hello.Engine}, core.Selection{}, false) // the request itself is checked too
		return status.Owner
	}
	agent.HasImage = func(ctx context.Context, name string) (bool, error) {
		driver, err := open()
		if err != nil {
			return false, err
		}
		return driver.HasImage(ctx, name, "")
	}
	return agent.Serve(ctx, os.Stdin, os.Stdout)
}
