// Package resource knows how resources are provided: the built-in servers, the protocol of declared providers,
// and that of Compose's. It keeps no state, and leaves the running of containers to its caller.
package resource

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

// server describes a built-in type.
type server struct {
	port   int
	scheme string
	data   string
	// user owns a server that is not shared, and passwordVariable carries the password into its container.
	user, passwordVariable string
	configure              func(*types.ServiceConfig)
	check                  []string
}

// The built-in types.
const (
	Postgres = "postgres"
	Redis    = "redis"
)

// RedisDatabases is how many a Redis server has, and so how many resources can share one.
const RedisDatabases = 1024

const postgresData = "/var/lib/postgresql/data"

var servers = map[string]server{
	Postgres: {
		port: 5432, scheme: "postgresql", data: postgresData, user: "postgres", passwordVariable: "POSTGRES_PASSWORD",
		// The set-up server of a first start has no TCP port, so it does not pass this.
		check: []string{"CMD", "pg_isready", "-h", "127.0.0.1", "-U", "postgres"},
		configure: func(c *types.ServiceConfig) {
			// Images from 18 on keep each major version apart, and would meet old data with an empty database. With
			// one folder for all, they refuse to start. The tmpfs keeps them from making an anonymous volume.
			c.Environment["PGDATA"], c.Environment["POSTGRES_USER"], c.Environment["POSTGRES_DB"] = new(postgresData), new("postgres"), new("postgres")
			c.Tmpfs = append(slices.Clone(c.Tmpfs), path.Dir(postgresData))
		},
	},
	Redis: {
		port: 6379, scheme: "redis", data: "/data", user: "default", passwordVariable: "REDISCLI_AUTH",
		check: []string{"CMD-SHELL", "redis-cli ping | grep PONG"},
		configure: func(c *types.ServiceConfig) {
			// The password goes through a file, since a command line is there for all to see.
			script := `printf 'requirepass %s\n' "$REDISCLI_AUTH" >/tmp/tutti.conf && ` +
				`exec $(command -v docker-entrypoint.sh) redis-server /tmp/tutti.conf --dir /data --appendonly yes --databases ` + strconv.Itoa(RedisDatabases) + ` "$@"`
			c.Command = append(types.ShellCommand{"sh", "-c", script, "redis"}, c.Command...)
		},
	},
}

// BuiltIns lists the built-in types.
func BuiltIns() []string { return slices.Sorted(maps.Keys(servers)) }

// BuiltInOptions is the JSON Schema of every built-in type's options.
const BuiltInOptions = `{"additionalProperties": false, "properties": {"image": {"type": "string", "minLength": 1}, "shared": {"type": "boolean"}}}`

// BuiltInOutputs lists the outputs of every built-in type.
var BuiltInOutputs = []string{"database", "host", "password", "port", "url", "user"}

// Endpoints returns the endpoint of a built-in type's server, which is named after the type.
func Endpoints(kind string) map[string]stack.Endpoint {
	return map[string]stack.Endpoint{kind: {Port: servers[kind].port, Protocol: stack.TCP}}
}

// VolumeName names the volume that holds the data of a resource's own server.
func VolumeName(project, service, kind string) string { return project + "_" + service + "-" + kind }

// Serve makes a container of a built-in resource that is not shared. What the file sets beside `provider` stays.
func Serve(project string, s *stack.Service) {
	kind, c := s.Provider.Type, &s.Compose
	server, volume := servers[kind], s.Name+"-"+kind
	s.Image, c.Image, c.Provider = s.Provider.Image, s.Provider.Image, nil
	c.Environment = types.MappingWithEquals{}.OverrideBy(c.Environment)
	server.configure(c)
	if c.HealthCheck == nil {
		c.HealthCheck = &types.HealthCheckConfig{Test: server.check, Interval: new(types.Duration(10 * time.Second)), Timeout: new(types.Duration(5 * time.Second))}
	}
	if s.SourceAt(server.data) == "" {
		c.Volumes = append(slices.Clone(c.Volumes), types.ServiceVolumeConfig{Type: types.VolumeTypeVolume, Source: volume, Target: server.data, Volume: &types.ServiceVolumeVolume{}})
		volumes := map[string]types.VolumeConfig{volume: {Name: VolumeName(project, s.Name, kind)}}
		maps.Copy(volumes, s.Volumes)
		s.Volumes = volumes
	}
	endpoints := Endpoints(kind)
	maps.Copy(endpoints, s.Tutti.Endpoints)
	endpoints[kind] = stack.Endpoint{Port: server.port, Protocol: stack.TCP, Publish: endpoints[kind].Publish}
	s.Tutti.Endpoints = endpoints
}

// ServerName names the stack that serves a shared resource. Its one service is named after the type. Two state
// folders on one engine get two servers, since neither knows the other's users.
func ServerName(home string, provider *stack.Provider) string {
	image := strings.TrimSuffix(provider.Image, ":latest")
	return "tutti-" + provider.Type + "-" + stack.DigestOf([]string{home, image})[2:8]
}

// SharedServer returns the stack that ServerName names.
func SharedServer(home string, provider *stack.Provider) *stack.Stack {
	name := ServerName(home, provider)
	s := &stack.Service{
		Name: provider.Type, Provider: &stack.Provider{Type: provider.Type, Kind: stack.BuiltIn, Image: strings.TrimSuffix(provider.Image, ":latest")},
		Networks: map[string]types.NetworkConfig{"default": {Name: name + "_default"}},
	}
	s.Compose.Name, s.Compose.Networks = s.Name, map[string]*types.ServiceNetworkConfig{"default": nil}
	Serve(name, s)
	return &stack.Stack{Project: stack.Project{Name: name}, Services: map[string]*stack.Service{s.Name: s}}
}
