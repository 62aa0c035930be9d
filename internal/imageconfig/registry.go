package imageconfig

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"tutti/internal/host/proc"
)

const (
	// connectTimeout is short, since nodes often reach a registry that this machine does not.
	connectTimeout = 2 * time.Second
	readTimeout    = 10 * time.Second
)

// Login is a registry's credentials. The zero value is anonymous.
type Login = authn.AuthConfig

// Registries reads images where they are published.
type Registries struct {
	// Env is that of the user's command, with its proxies. Its TUTTI_HUB_MIRROR takes the place of Docker Hub.
	Env proc.Env
	// Logins lists the credentials to try for an image, in order. Anonymous access is tried last.
	Logins func(ctx context.Context, image string) []Login
}

// Read takes an empty platform for whichever the image has, since a cluster's may not be known.
func (r Registries) Read(ctx context.Context, image, platform string) (config Config, err error) {
	ref, err := r.locate(image)
	if err != nil {
		return Config{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	proxies := r.Env.Proxies()
	proxyFor := proxies.ProxyFunc()
	connections := &http.Transport{
		Proxy:       func(request *http.Request) (*url.URL, error) { return proxyFor(request.URL) },
		DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext, TLSHandshakeTimeout: 2 * connectTimeout,
	}
	defer connections.CloseIdleConnections()
	for _, login := range slices.Compact(append(r.Logins(ctx, ref.Name()), Login{})) {
		config, err = read(ref, platform, remote.WithContext(ctx), remote.WithTransport(connections), remote.WithAuth(authenticator(login)), remote.WithUserAgent("tutti"),
			remote.WithRetryPredicate(func(error) bool { return false }), remote.WithRetryStatusCodes(http.StatusRequestTimeout))
		// Registries refuse a login with 401, 403 or 404. One that has not answered will not answer another.
		if _, answered := errors.AsType[*transport.Error](err); !answered {
			break
		}
	}
	return config, err
}

func authenticator(login Login) authn.Authenticator {
	if login == (Login{}) {
		return authn.Anonymous
	}
	return authn.FromConfig(login)
}

func (r Registries) locate(image string) (name.Reference, error) {
	ref, err := name.ParseReference(image)
	mirror := r.Env.Get("TUTTI_HUB_MIRROR")
	if err != nil || mirror == "" || ref.Context().RegistryStr() != name.DefaultRegistry {
		return ref, err
	}
	separator := ":"
	if _, isDigest := ref.(name.Digest); isDigest {
		separator = "@"
	}
	return name.ParseReference(mirror + "/" + ref.Context().RepositoryStr() + separator + ref.Identifier())
}

func read(ref name.Reference, platform string, options ...remote.Option) (Config, error) {
	wanted, err := v1.ParsePlatform(cmp.Or(platform, "linux/amd64"))
	if err != nil {
		return Config{}, err
	}
	found, err := remote.Get(ref, append(options, remote.WithPlatform(*wanted))...)
	if err != nil {
		return Config{}, err
	}
	image, err := found.Image()
	if err != nil && platform == "" && found.MediaType.IsIndex() {
		image, err = firstForLinux(found)
	}
	if err != nil {
		return Config{}, err
	}
	file, err := image.ConfigFile()
	if err != nil {
		return Config{}, err
	}
	return New(file.Config.Volumes, file.Config.User, file.Config.Entrypoint, file.Config.Cmd), nil
}

// firstForLinux passes over attestations, which an index lists as images of an unknown system.
func firstForLinux(found *remote.Descriptor) (v1.Image, error) {
	index, err := found.ImageIndex()
	if err != nil {
		return nil, err
	}
	listed, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	for _, entry := range listed.Manifests {
		if entry.Platform != nil && entry.Platform.OS == "linux" {
			return index.Image(entry.Digest)
		}
	}
	return nil, errors.New("it has no variant for Linux")
}
