package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"

	"tutti/internal/core"
	"tutti/internal/host/home"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube"
	"tutti/internal/target/kube/session"
	"tutti/internal/target/local"
	"tutti/internal/target/local/docker"
	"tutti/internal/target/triton"
)

// OpenSessions opens the way into a stack's instances of one kind, for `exec`, `run`, `cp` and `watch`.
func OpenSessions(dir home.Dir, ref core.Ref, status core.Status, kind stack.Kind) (target.Sessions, error) {
	if ref.Cluster != nil {
		return kube.OpenSessions(target.Options{Stack: status.Stack, Cluster: ref.Cluster, Env: ref.Env}), nil
	}
	if ref.Location().Triton != nil {
		return triton.OpenSessions(target.Options{Stack: status.Stack, Connection: ref.Connection})
	}
	connection := stack.Value(ref.Connection)
	if tunnel := connection.Tunnel; tunnel != nil { // this machine's proxies and logins must not get into a server's one-off
		connection.Tunnel = &target.Tunnel{Host: tunnel.Host, Dial: tunnel.Dial, ConfigDir: filepath.Join(dir.ShipCache(), "no-config")}
	}
	if slices.Contains(connection.Usual, status.Engine) { // the stack has stayed with another of the usual engines
		connection.Host = status.Engine
	}
	return local.OpenSessions(kind, target.Options{Stack: status.Stack, Dir: dir.Stack(status.ID), Connection: &connection})
}

// DetachKeys returns those that the user has set for the docker program, or "".
func DetachKeys(find func() (*target.Connection, error)) string {
	if connection, err := find(); err == nil {
		return docker.DetachKeys(*connection)
	}
	return ""
}

// IsMissingProgram reports whether a session has failed because the image lacks its command's program.
func IsMissingProgram(err error) bool {
	_, missing := errors.AsType[*session.MissingError](err)
	return missing
}

// OpenEngine connects to Docker for work on images, which touches no stack.
func OpenEngine(ctx context.Context, connection target.Connection, project string) (*docker.Driver, error) {
	if connection.Triton != nil && connection.Host == "" {
		return nil, triton.ErrNoEndpoint
	}
	driver, err := docker.New(connection, project, nil)
	if err != nil {
		return nil, err
	}
	return driver, driver.Ping(ctx)
}

// ComposeHash is the hash that Compose labels a service's containers with.
func ComposeHash(service *stack.Service) string { return docker.ConfigHash(service) }

// NeedsGateway reports whether a stack's stored notes hold an endpoint that its gateway serves.
func NeedsGateway(notes map[string]json.RawMessage) bool { return local.NeedsGateway(notes) }
