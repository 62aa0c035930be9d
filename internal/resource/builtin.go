// Package resource knows how resources are provided: the built-in servers, the protocol of declared providers,
// and that of Compose's. It keeps no state, and leaves the running of containers to its caller.
package resource

import (
	"maps"
	"slices"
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
	// database is the one that the owner gets.
	database string
	// user owns a server that is not shared, and passwordVariable carries the password into its container.
	user, passwordVariable string
	// configure reports whether the server still needs a volume.
	configure func(*stack.Service) (bool, error)
	check     []string
	// major is the version that new data gets. askMajor is a shell command that prints a running server's.
	major, askMajor string
}

// The built-in types.
const (
	Postgres = "postgres"
	Redis    = "redis"
)

var servers = map[string]server{
	Postgres: {
		port: 5432, scheme: "postgresql", data: postgresData, database: "postgres", user: "postgres", passwordVariable: "POSTGRES_PASSWORD", configure: configurePostgres,
		// The set-up server of a first start has no TCP port, so it does not pass this.
		check: []string{"CMD-SHELL", `pg_isready -h 127.0.0.1 -U "${POSTGRES_USER:-postgres}" -d postgres`},
		major: "18", askMajor: `echo "${PG_MAJOR:-$(cat "$PGDATA/PG_VERSION")}"`,
	},
	Redis: {
		port: 6379, scheme: "redis", data: redisData, database: "0", user: "default", passwordVariable: "REDISCLI_AUTH", configure: configureRedis,
		check: []string{"CMD-SHELL", "redis-cli ping | grep PONG"},
		major: "8", askMajor: `version=${REDIS_VERSION:-$(redis-server --version)}; version=${version#*v=}; echo "${version%%.*}"`,
	},
	Bucket: bucketServer,
}

// BuiltIns lists the built-in types.
func BuiltIns() []string { return slices.Sorted(maps.Keys(servers)) }

// BuiltInOptions returns the JSON Schema of a built-in type's options.
func BuiltInOptions(kind string) string {
	if kind == Bucket {
		return bucketOptions
	}
	return `{"additionalProperties": false, "properties": {"image": {"type": "string", "minLength": 1}, "shared": {"type": "boolean"}}}`
}

// DefaultImage names the image of a built-in type's server.
func DefaultImage(kind string) string {
	if kind == Bucket {
		return bucketImage
	}
	return kind
}

var databaseOutputs = []string{"database", "host", "password", "port", "url", "user"}

// Endpoints returns the endpoint of a built-in type's server, which is named after the type.
func Endpoints(kind string) map[string]stack.Endpoint {
	return map[string]stack.Endpoint{kind: {Port: servers[kind].port, Protocol: stack.TCP}}
}

// VolumeName names the volume that holds the data of a resource's own server.
func VolumeName(project, service, kind string) string { return project + "_" + service + "-" + kind }

// Serve makes a container of a built-in resource that is not shared. What the file sets beside `provider` stays.
func Serve(project string, s *stack.Service) error {
	kind, c := s.Provider.Type, &s.Compose
	server := servers[kind]
	c.Provider = nil
	SetImage(s, ForNewData(s.Provider.Image))
	c.Environment = types.MappingWithEquals{}.OverrideBy(c.Environment)
	needsVolume, err := server.configure(s)
	if err != nil {
		return err
	}
	if c.HealthCheck == nil {
		c.HealthCheck = &types.HealthCheckConfig{Test: server.check, Interval: new(types.Duration(10 * time.Second)), Timeout: new(types.Duration(5 * time.Second))}
	}
	if needsVolume && s.SourceAt(server.data) == "" {
		MountOwnVolume(project, s, kind)
	}
	endpoints := Endpoints(kind)
	maps.Copy(endpoints, s.Tutti.Endpoints)
	endpoints[kind] = stack.Endpoint{Port: server.port, Protocol: stack.TCP, Publish: endpoints[kind].Publish}
	s.Tutti.Endpoints = endpoints
	return nil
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
	s.Compose.Restart = types.RestartPolicyUnlessStopped // its users may come back with the machine, and it has no file to say so
	_ = Serve(name, s)                                   // only what a file sets can be wrong
	return &stack.Stack{Project: stack.Project{Name: name}, Services: map[string]*stack.Service{s.Name: s}}
}
