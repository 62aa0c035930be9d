// Package resource knows how resources are provided: the built-in servers, the protocol of declared providers,
// and that of Compose's. It keeps no state, and leaves the running of containers to its caller.
package resource

import (
	"cmp"
	"errors"
	"fmt"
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
	// database is the one that the owner gets.
	database string
	// user owns a server that is not shared, and passwordVariable carries the password into its container.
	user, passwordVariable string
	// configure reports whether the server still needs a volume.
	configure func(*stack.Service) (bool, error)
	check     []string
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
		port: 5432, scheme: "postgresql", data: postgresData, database: "postgres", user: "postgres", passwordVariable: "POSTGRES_PASSWORD", configure: configurePostgres,
		// The set-up server of a first start has no TCP port, so it does not pass this.
		check: []string{"CMD-SHELL", `pg_isready -h 127.0.0.1 -U "${POSTGRES_USER:-postgres}" -d postgres`},
	},
	Redis: {
		port: 6379, scheme: "redis", data: "/data", database: "0", user: "default", passwordVariable: "REDISCLI_AUTH", configure: configureRedis,
		check: []string{"CMD-SHELL", "redis-cli ping | grep PONG"},
	},
	Bucket: bucketServer,
}

func configurePostgres(s *stack.Service) (needsVolume bool, err error) {
	c, home := &s.Compose, path.Dir(postgresData)
	for _, variable := range []string{"POSTGRES_USER_FILE", "POSTGRES_PASSWORD_FILE", "POSTGRES_DB_FILE"} {
		if c.Environment[variable] != nil {
			return false, fmt.Errorf("tutti cannot tell consumers what %s holds; remove it, or set %s", variable, strings.TrimSuffix(variable, "_FILE"))
		}
	}
	if data := c.Environment["PGDATA"]; data != nil {
		holds := func(folder string) bool { return strings.HasPrefix(path.Clean(*data)+"/", path.Clean(folder)+"/") }
		if !holds(postgresData) && !slices.ContainsFunc(c.Volumes, func(v types.ServiceVolumeConfig) bool { return holds(v.Target) }) {
			return false, errors.New("PGDATA is on no volume, so the data would be lost; remove it, or mount one there")
		}
	}
	if s.SourceAt(home) != "" { // as the images from 18 on expect
		return false, nil
	}
	// Those keep each major version apart, and would meet old data with an empty database. With one folder for
	// all, they refuse to start. The tmpfs keeps them from making an anonymous volume.
	c.Environment["PGDATA"], c.Tmpfs = cmp.Or(c.Environment["PGDATA"], new(postgresData)), append(slices.Clone(c.Tmpfs), home)
	return true, nil
}

func configureRedis(s *stack.Service) (needsVolume bool, err error) {
	arguments := s.Compose.Command
	if len(arguments) > 0 && arguments[0] == "redis-server" {
		arguments = arguments[1:]
	}
	if len(arguments) > 0 && !strings.HasPrefix(arguments[0], "--") || slices.Contains(arguments, "--requirepass") {
		return false, errors.New("its command can only add options, as in `redis-server --maxmemory 64mb`; a password goes in the variable REDISCLI_AUTH")
	}
	// The password goes through a file, since a command line is there for all to see.
	script := `printf 'requirepass %s\n' "$REDISCLI_AUTH" >/tmp/tutti.conf && ` +
		`exec $(command -v docker-entrypoint.sh) redis-server /tmp/tutti.conf --dir /data --appendonly yes --databases ` + strconv.Itoa(RedisDatabases) + ` "$@"`
	s.Compose.Command = append(types.ShellCommand{"sh", "-c", script, "redis"}, arguments...)
	return true, nil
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
	server, volume := servers[kind], s.Name+"-"+kind
	s.Image, c.Image, c.Provider = s.Provider.Image, s.Provider.Image, nil
	c.Environment = types.MappingWithEquals{}.OverrideBy(c.Environment)
	needsVolume, err := server.configure(s)
	if err != nil {
		return err
	}
	if c.HealthCheck == nil {
		c.HealthCheck = &types.HealthCheckConfig{Test: server.check, Interval: new(types.Duration(10 * time.Second)), Timeout: new(types.Duration(5 * time.Second))}
	}
	if needsVolume && s.SourceAt(server.data) == "" {
		c.Volumes = append(slices.Clone(c.Volumes), types.ServiceVolumeConfig{Type: types.VolumeTypeVolume, Source: volume, Target: server.data, Volume: &types.ServiceVolumeVolume{}})
		volumes := map[string]types.VolumeConfig{volume: {Name: VolumeName(project, s.Name, kind)}}
		maps.Copy(volumes, s.Volumes)
		s.Volumes = volumes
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
