package docker

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/cli/cli/connhelper"
	"github.com/docker/go-connections/sockets"
	"github.com/docker/go-connections/tlsconfig"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"
	"github.com/moby/moby/client/pkg/versions"

	"tutti/internal/stack"
	"tutti/internal/target"
)

// link is the connection to one engine, with what the engine's replies have said about it.
type link struct {
	// bulk takes the calls that are marked with inBulk.
	transport, bulk *http.Transport
	options         []client.Opt
	// base is where the calls go that the library does not know.
	base url.URL
	// pinned is set where the user chose the API version.
	pinned bool

	current atomic.Pointer[engineClient]
	// offered is the newest API version that the engine speaks.
	offered atomic.Pointer[string]
	podman  atomic.Bool
	facts   atomic.Pointer[Facts]

	// sharesKernel is set once the engine is known to run on this machine's kernel. Only a refresh uses it.
	sharesKernel bool
	changes      changeLog
	// names holds the recent results of sharedNameFor.
	names sync.Map
}

func newLink(connection target.Connection, more ...client.Opt) (*link, error) {
	// With HTTP/2 on, the transport gives itself a TLS configuration, which the client's streams then dial with.
	transport := &http.Transport{MaxIdleConnsPerHost: 16, IdleConnTimeout: 30 * time.Second, ReadBufferSize: 8 << 10, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(true)
	if strings.HasPrefix(connection.Host, "unix://") && connection.Tunnel == nil {
		transport.IdleConnTimeout = 10 * time.Second // each stack has its own, and a new one costs next to nothing
	}
	scheme := "http"
	if connection.TLS {
		config, err := tlsconfig.Client(tlsconfig.Options{
			CAFile: connection.CAFile, CertFile: connection.CertFile, KeyFile: connection.KeyFile,
			InsecureSkipVerify: connection.SkipVerify, ExclusiveRootPools: true,
		})
		if err != nil {
			return nil, stack.Invalidf("the TLS files for the Docker engine at %s: %v", connection.Host, err)
		}
		transport.TLSClientConfig, scheme = config, "https"
	}
	l := &link{transport: transport, pinned: connection.APIVersion != ""}
	host, err := dialTo(transport, connection)
	if err == nil {
		if l.base = (url.URL{Scheme: scheme, Host: client.DummyHost}); strings.HasPrefix(host, "tcp://") {
			address, _ := client.ParseHostURL(host) // dialTo has parsed it
			l.base.Host, l.base.Path = address.Host, address.Path
		}
		l.bulk = bulkTransport(transport, host)
		l.options = append([]client.Opt{client.WithHost(host), client.WithScheme(scheme), client.WithUserAgent("tutti")}, more...)
		err = l.speak(connection.APIVersion)
	}
	if err != nil {
		return nil, stack.Invalidf("the Docker host %q: %v", connection.Host, err)
	}
	return l, nil
}

// dialTo points a transport at an engine, and returns the host that requests must name.
func dialTo(transport *http.Transport, connection target.Connection) (string, error) {
	if tunnel := connection.Tunnel; tunnel != nil {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return tunnel.Dial(ctx) }
		return "http://" + client.DummyHost, nil
	}
	host := connection.Host
	switch helper, err := connhelper.GetConnectionHelper(host); {
	case err != nil:
		return "", err
	case helper != nil:
		transport.DialContext = helper.Dialer
		return helper.Host, nil
	}
	address, err := client.ParseHostURL(host)
	if err != nil {
		return "", err
	}
	return host, sockets.ConfigureTransport(transport, address.Scheme, address.Host)
}

func (l *link) newClient(over http.RoundTripper, version string) (*client.Client, error) {
	web := &http.Client{Transport: over, CheckRedirect: client.CheckRedirect}
	return client.New(append(slices.Clip(l.options), client.WithHTTPClient(web), client.WithAPIVersion(version))...)
}

// speak replaces the client with one for an API version. With none, the client negotiates at its first call.
func (l *link) speak(version string) error {
	api, err := l.newClient(l, version)
	if err == nil {
		l.current.Store(&engineClient{api, l})
	}
	return err
}

// RoundTrip makes every engine's replies look as the client library expects them.
func (l *link) RoundTrip(request *http.Request) (*http.Response, error) {
	transport := l.transport
	if request.Context().Value(bulkKey{}) != nil {
		transport = l.bulk
	}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode == http.StatusBadRequest || strings.HasSuffix(request.URL.Path, "/_ping") {
		l.learn(reply.Header)
	}
	if again := l.inCurrentVersion(request, reply); again != nil {
		reply.Body.Close()
		if reply, err = transport.RoundTrip(again); err != nil {
			return nil, err
		}
	}
	return reply, fixReply(request, reply)
}

// learn notices an engine that was upgraded, or replaced, behind its socket: by a ping, or by its refusal of a call.
func (l *link) learn(header http.Header) {
	offered := header.Get("Api-Version")
	if offered == "" {
		return
	}
	l.podman.Store(header.Get("Libpod-Api-Version") != "")
	if before := l.offered.Swap(&offered); before == nil || *before == offered {
		return
	}
	if l.facts.Store(nil); !l.pinned {
		if versions.GreaterThan(offered, client.MaxAPIVersion) {
			offered = client.MaxAPIVersion
		}
		_ = l.speak(offered) // a version that does not parse leaves the client as it is
	}
}

// inCurrentVersion returns a read that was refused for an API version since given up, to be asked again; otherwise nil.
func (l *link) inCurrentVersion(request *http.Request, reply *http.Response) *http.Request {
	asked := versionInPath.FindString(request.URL.Path)
	if reply.StatusCode != http.StatusBadRequest || asked == "" || request.Method != http.MethodGet {
		return nil
	}
	current := "/v" + l.current.Load().ClientVersion() + "/"
	if asked == current {
		return nil
	}
	again := request.Clone(request.Context())
	again.URL.Path = strings.Replace(again.URL.Path, asked, current, 1)
	return again
}

var versionInPath = regexp.MustCompile(`/v1\.\d+/`)

// engineClient is the library's client, with the calls that need more than the library does.
type engineClient struct {
	*client.Client
	link *link
}

// forStreams returns a client that can take a connection over, which the library does only on a bare transport.
func (c *engineClient) forStreams() (*client.Client, error) {
	return c.link.newClient(c.link.transport, c.ClientVersion())
}

func (c *engineClient) ExecAttach(ctx context.Context, id string, options client.ExecAttachOptions) (client.ExecAttachResult, error) {
	streams, err := c.forStreams()
	if err != nil {
		return client.ExecAttachResult{}, err
	}
	return streams.ExecAttach(ctx, id, options)
}

func (c *engineClient) ContainerAttach(ctx context.Context, id string, options client.ContainerAttachOptions) (client.ContainerAttachResult, error) {
	streams, err := c.forStreams()
	if err != nil {
		return client.ContainerAttachResult{}, err
	}
	return streams.ContainerAttach(ctx, id, options)
}

// containers lists those that match, running or not.
func (c *engineClient) containers(ctx context.Context, filters client.Filters) ([]container.Summary, error) {
	ctx, cancel := context.WithTimeout(ctx, endurance)
	defer cancel()
	listed, err := c.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: filters})
	return listed.Items, err
}

// ImageList asks again after a refusal. An engine fails the whole listing if any image is deleted meanwhile: the
// containerd store with "content digest not found", the classic one with "layer does not exist".
func (c *engineClient) ImageList(ctx context.Context, options client.ImageListOptions) (client.ImageListResult, error) {
	const attempts = 8
	for attempt := 1; ; attempt++ {
		listed, err := c.Client.ImageList(ctx, options)
		if attempt == attempts || !cerrdefs.IsNotFound(err) && !cerrdefs.IsInternal(err) {
			return listed, err
		}
	}
}

// eachEvent hands on a stream's events, and returns why it ended.
func eachEvent(stream client.EventsResult, handle func(events.Message)) error {
	for {
		select {
		case message := <-stream.Messages:
			handle(message)
		case err := <-stream.Err:
			return err
		}
	}
}

// NetworkRemove leaves a network that is in use. Podman checks that only when it is given the name, not the id.
func (c *engineClient) NetworkRemove(ctx context.Context, network string, options client.NetworkRemoveOptions) (client.NetworkRemoveResult, error) {
	if c.link.podman.Load() {
		found, err := c.NetworkInspect(ctx, network, client.NetworkInspectOptions{})
		if err != nil {
			return client.NetworkRemoveResult{}, err
		}
		network = found.Network.Name
	}
	return c.Client.NetworkRemove(ctx, network, options)
}

// VolumeRemove removes only a volume of exactly that name. Where there is none, Podman takes the name as a prefix,
// and would delete shop_data_old in place of shop_data. Its inspection matches whole names.
func (c *engineClient) VolumeRemove(ctx context.Context, name string, options client.VolumeRemoveOptions) (client.VolumeRemoveResult, error) {
	if c.link.podman.Load() || c.link.offered.Load() == nil {
		if _, err := c.VolumeInspect(ctx, name, client.VolumeInspectOptions{}); err != nil {
			return client.VolumeRemoveResult{}, err
		}
	}
	return c.Client.VolumeRemove(ctx, name, options)
}
