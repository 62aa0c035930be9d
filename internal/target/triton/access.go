package triton

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/docker"
	"tutti/internal/target/triton/cloudapi"
)

// access is the two ways into a data centre.
type access struct {
	connection target.Connection
	cloud      *cloudapi.Client
	// engine is nil where there is only CloudAPI, and noEngine then says why.
	engine   *docker.Driver
	noEngine error
}

// ErrNoEndpoint refuses what CloudAPI alone cannot do.
var ErrNoEndpoint = stack.Invalidf("this needs Triton's Docker endpoint, and only CloudAPI is set up; run `triton profile docker-setup` and " +
	"`eval \"$(triton env)\"`, or give the target a docker_host and a cert_path")

// newAccess contacts no one. An error in the Docker endpoint's files keeps no one from CloudAPI.
func newAccess(connection target.Connection, project string) *access {
	a := &access{connection: connection, cloud: cloudapi.New(*connection.Triton), noEngine: ErrNoEndpoint}
	if connection.Host != "" {
		connection.APIVersion = docker.TritonAPI
		a.engine, a.noEngine = docker.New(connection, project, nil)
	}
	return a
}

// Close ends what is idle, and lets calls that are under way finish.
func (a *access) Close() {
	if a.cloud.Close(); a.engine != nil {
		a.engine.Close()
	}
}

// asContainers gives machines the ids that the Docker endpoint knows them by.
func asContainers(instances ...stack.Instance) []stack.Instance {
	instances = slices.Clone(instances)
	for n, instance := range instances {
		instances[n].ID = cloudapi.ContainerID(instance.ID)
	}
	return instances
}

func asContainer(instance stack.Instance) stack.Instance { return asContainers(instance)[0] }

// OpenSessions returns what a command needs to work with machines by itself.
func OpenSessions(options target.Options) (target.Sessions, error) {
	a := newAccess(*options.Connection, options.Stack)
	return a, a.noEngine
}

// Exec implements target.Sessions.
func (a *access) Exec(ctx context.Context, instance stack.Instance, command target.Command, streams target.Streams) (int, error) {
	if a.engine == nil {
		return 0, a.noEngine
	}
	return a.engine.Exec(ctx, asContainer(instance), command, streams)
}

// Copy implements target.Sessions.
func (a *access) Copy(ctx context.Context, instance stack.Instance, transfer target.Transfer) error {
	if a.engine == nil {
		return a.noEngine
	}
	return a.engine.Copy(ctx, asContainer(instance), transfer)
}

// Run implements target.Sessions.
func (a *access) Run(ctx context.Context, oneOff target.OneOff, streams target.Streams) (_ int, err error) {
	if a.engine == nil {
		return 0, a.noEngine
	}
	if notices := slices.DeleteFunc(reviewService(oneOff.Service), func(n stack.Notice) bool { return !n.Fatal }); len(notices) > 0 {
		return 0, stack.Invalidf("%s", notices[0]) // its command line can add mounts and ports
	}
	peers := map[string][]stack.Instance{}
	for name, instances := range oneOff.Peers {
		peers[name] = asContainers(instances...)
	}
	oneOff.Peers = peers
	if oneOff.Service, err = withContents(oneOff.Service); err != nil {
		return 0, err
	}
	return a.engine.Run(ctx, oneOff, streams)
}

// withContents reads the configs and secrets that a local engine would mount, so that they can be copied in.
func withContents(service *stack.Service) (*stack.Service, error) {
	read := *service
	read.Files = slices.Clone(service.Files)
	for n, file := range read.Files {
		if file.Path == "" {
			continue
		}
		content, err := os.ReadFile(file.Path)
		if err != nil {
			return nil, &stack.Failure{Reason: "its " + strings.Replace(file.Field(), "s.", " ", 1) + " cannot be read: " + err.Error(), Next: "put the file back, then run `tutti up`"}
		}
		read.Files[n].Path, read.Files[n].Content, read.Files[n].Mode = "", string(content), cmp.Or(file.Mode, 0o444)
	}
	return &read, nil
}
