package docker

import (
	"cmp"
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	dockerconfig "github.com/docker/cli/cli/config"
	dockercontext "github.com/docker/cli/cli/context/docker"
	"github.com/docker/cli/cli/context/store"
	"github.com/moby/moby/client"

	"tutti/internal/dockerauth"
	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// Resolve finds the engine as the docker program does: the context flag, DOCKER_HOST, DOCKER_CONTEXT, the
// current context, and last the usual sockets, which include Podman's.
func Resolve(contextFlag string, env proc.Env) (target.Connection, error) {
	connection := target.Connection{APIVersion: env.Get("DOCKER_API_VERSION")}
	var err error
	if connection.ConfigDir, err = filepath.Abs(dockerauth.ConfigDir(env)); err != nil {
		return connection, err
	}
	name := contextFlag
	if name == "" && env.Get("DOCKER_HOST") == "" {
		// As for the docker program, a configuration that cannot be read selects no context.
		config, _ := dockerconfig.Load(connection.ConfigDir)
		name = cmp.Or(env.Get("DOCKER_CONTEXT"), config.CurrentContext)
	}
	switch {
	case name != "" && name != "default":
		err = fromContext(&connection, name)
	case contextFlag+env.Get("DOCKER_HOST")+env.Get("DOCKER_CONTEXT") != "":
		err = fromVariables(&connection, env)
	default:
		sockets := usualSockets(env)
		connection.Host = "unix://" + pickSocket(sockets)
		for _, path := range sockets {
			connection.Usual = append(connection.Usual, "unix://"+followLinks(path))
		}
	}
	// One engine must have one name, since it tells stacks apart.
	if path, ok := strings.CutPrefix(connection.Host, "unix://"); ok {
		connection.Host = "unix://" + followLinks(path)
	}
	return connection, err
}

// followLinks works while the socket is not there, as when its engine is down.
func followLinks(path string) string {
	for range 8 {
		if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
			path = filepath.Join(dir, filepath.Base(path))
		}
		link, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(link) {
			link = filepath.Join(filepath.Dir(path), link)
		}
		path = link
	}
	return path
}

func fromVariables(connection *target.Connection, env proc.Env) error {
	connection.Host = cmp.Or(env.Get("DOCKER_HOST"), client.DefaultDockerHost)
	if !strings.Contains(connection.Host, "://") {
		connection.Host = "tcp://" + connection.Host
	}
	verify := env.Get("DOCKER_TLS_VERIFY") != ""
	if !verify && env.Get("DOCKER_TLS") == "" || !strings.HasPrefix(connection.Host, "tcp://") {
		return nil
	}
	dir, err := filepath.Abs(cmp.Or(env.Get("DOCKER_CERT_PATH"), connection.ConfigDir))
	useCertificates(connection, dir)
	connection.TLS, connection.SkipVerify = true, !verify
	return err
}

func fromContext(connection *target.Connection, name string) error {
	contexts := store.New(filepath.Join(connection.ConfigDir, "contexts"), store.NewConfig(nil,
		store.EndpointTypeGetter(dockercontext.DockerEndpoint, func() any { return &dockercontext.EndpointMeta{} })))
	metadata, err := contexts.GetMetadata(name)
	if err != nil {
		return stack.Invalidf("the Docker context %q cannot be read; `docker context ls` lists the ones there are", name)
	}
	endpoint, err := dockercontext.EndpointFromContext(metadata)
	if err != nil {
		return stack.Invalidf("the Docker context %q: %v", name, err)
	}
	useCertificates(connection, filepath.Join(contexts.GetStorageInfo(name).TLSPath, dockercontext.DockerEndpoint))
	connection.Host, connection.Context, connection.SkipVerify = endpoint.Host, name, endpoint.SkipTLSVerify
	connection.TLS = endpoint.SkipTLSVerify || connection.CAFile+connection.CertFile != ""
	return nil
}

func useCertificates(connection *target.Connection, dir string) {
	for name, field := range map[string]*string{"ca.pem": &connection.CAFile, "cert.pem": &connection.CertFile, "key.pem": &connection.KeyFile} {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			*field = filepath.Join(dir, name)
		}
	}
}

// Local reports whether the engine's published ports are this machine's.
func (d *Driver) Local() bool {
	scheme, address, _ := strings.Cut(d.connection.Host, "://")
	host, _, _ := net.SplitHostPort(address)
	return scheme == "unix" || scheme == "tcp" && (host == "localhost" || net.ParseIP(host).IsLoopback())
}

// timeout bounds a call that the engine should answer at once.
const timeout = 15 * time.Second

// endurance bounds a read that may queue behind the engine's other work: Podman's listings wait for every container
// that is starting, whoever's it is. The watchdog ends such a read sooner if the engine has hung.
const endurance = 2 * time.Minute

// Ping settles the API version, and says why if the engine cannot be reached.
func (d *Driver) Ping(ctx context.Context) error { return d.unreachable(ctx, d.ping(ctx)) }

func (d *Driver) ping(ctx context.Context) error {
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, err := d.api().Ping(bounded, client.PingOptions{NegotiateAPIVersion: true})
	if err == nil {
		d.watchdog.answered()
	}
	return err
}
