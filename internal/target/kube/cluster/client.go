package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"tutti/internal/host/background"
	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/target"
)

const (
	// silence is how long a server may answer nothing at all before it counts as away.
	silence = 4 * time.Second
	// callTime bounds one call to a server that does answer others. Admission webhooks may take half of it.
	callTime = time.Minute
)

// Client calls one API server about one namespace.
type Client struct {
	Namespace string
	*connection
}

// connection is the way to a server. Its credentials can be replaced while it is in use.
type connection struct {
	// answers counts all that the server has said.
	answers atomic.Int64
	dialer  *connrotation.Dialer
	// lifetime ends at Close.
	lifetime context.Context
	end      context.CancelFunc

	mu      sync.Mutex
	session *session
}

// session is one set of credentials.
type session struct {
	at          target.Cluster
	config      *rest.Config
	http        *http.Client
	fingerprint string
	// err says why there are none.
	err error
}

// New returns a client that has not called anything yet. If the kubeconfig cannot be used, every call says so.
func New(at target.Cluster, env proc.Env) *Client {
	c := &Client{at.Namespace, &connection{session: &session{}}}
	c.lifetime, c.end = context.WithCancel(context.Background())
	c.dialer = connrotation.NewDialer((&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext)
	_ = c.Reload(at, env)
	return c
}

// In returns a client for another namespace, which is reloaded and closed with this one.
func (c *Client) In(namespace string) *Client { return &Client{namespace, c.connection} }

// Reload reads the kubeconfig again, and keeps the open connections unless the credentials have changed.
func (c *Client) Reload(at target.Cluster, env proc.Env) error {
	next := &session{at: at}
	c.mu.Lock()
	defer c.mu.Unlock()
	config, _, err := load(at, env)
	switch {
	case err != nil:
		next.err = unreachablef("cannot use the cluster at %s: %v", at.Server, err)
	case config.Host != at.Server:
		next.err = unreachablef("the stack is on the cluster at %s, but the context %s now leads to %s; pass --kube-context to say which is meant", at.Server, at.Context, config.Host)
	default:
		proxy := forCaller(config, env)
		next.fingerprint = stack.DigestOf(fmt.Sprint(at.Context, proxy, config.BearerToken, config.BearerTokenFile, config.Username, config.Password,
			config.Impersonate, stack.Value(config.ExecProvider).Command, stack.Value(config.ExecProvider).Args, stack.Value(config.ExecProvider).Env,
			config.CertFile, string(config.CertData), config.CAFile, string(config.CAData), config.Insecure))
		if next.fingerprint == c.session.fingerprint {
			return nil
		}
		config.UserAgent, next.config = "tutti", rest.CopyConfig(config)
		config.Dial = c.dialer.DialContext
		config.Wrap(func(inner http.RoundTripper) http.RoundTripper { return &listener{c, inner} })
		if next.http, err = rest.HTTPClientFor(config); err != nil {
			next.err, next.fingerprint = unreachablef("cannot use the cluster at %s with the context %s: %v", at.Server, at.Context, err), ""
		}
	}
	// A command with a broken kubeconfig must not take the credentials from an operation that is running.
	if next.err == nil || c.session.http == nil {
		c.session = next
	}
	return next.err
}

func (c *Client) current() *session {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.session
}

// Where says which cluster the client calls.
func (c *Client) Where() target.Cluster { return c.current().at }

// Config returns the present configuration, for the calls that upgrade their connection.
func (c *Client) Config() (*rest.Config, error) {
	s := c.current()
	if s.err != nil {
		return nil, s.err
	}
	return rest.CopyConfig(s.config), nil
}

// URL is the address of a path on the server.
func (c *Client) URL(path string, query url.Values) string {
	server := strings.TrimSuffix(c.Where().Server, "/")
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	return strings.TrimSuffix(server+path+"?"+query.Encode(), "?")
}

// Close ends the mirrors' watches and the connections, also those of earlier credentials, and with them the calls that
// are under way.
func (c *Client) Close() {
	c.end()
	c.dialer.CloseAll()
}

// Lifetime returns a context that ends at Close.
func (c *Client) Lifetime() context.Context { return c.lifetime }

type contextKey int

const (
	keyTimeout contextKey = iota
	keyWarn
)

type timeout struct {
	limit time.Duration
	tell  target.Progress
}

// WithRetries makes the calls under a context outlast a server that is away for up to limit. tell hears of each wait.
func WithRetries(ctx context.Context, limit time.Duration, tell target.Progress) context.Context {
	return context.WithValue(ctx, keyTimeout, timeout{limit, tell})
}

// WithWarnings passes on the warnings that the server gives to the calls under a context.
func WithWarnings(ctx context.Context, warn target.Progress) context.Context {
	return context.WithValue(ctx, keyWarn, warn)
}

var errSilent = errors.New("it did not answer in " + silence.String())

// listener gives up on a server that answers nothing. It sits beneath the credentials, whose program may be slow.
type listener struct {
	client *Client
	inner  http.RoundTripper
}

func (l *listener) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context()) // it has to outlive this call, for the body
	answers := l.client.answers.Load()
	// A write may wait for admission, and a followed log for its first line.
	timer := time.AfterFunc(silence, func() {
		if request.Method == http.MethodGet && !strings.HasSuffix(request.URL.Path, "/log") && l.client.answers.Load() == answers {
			cancel(errSilent)
		}
	})
	defer timer.Stop()
	response, err := l.inner.RoundTrip(request.WithContext(ctx))
	if err != nil {
		if errors.Is(context.Cause(ctx), errSilent) {
			err = errSilent
		}
		cancel(nil)
		return nil, err
	}
	l.client.answers.Add(1)
	return response, nil
}

// request is one call.
type request struct {
	method, path, contentType string
	query                     url.Values
	body                      []byte
}

// open makes one attempt. A response comes back only with a status of success.
func (c *Client) open(ctx context.Context, r request) (*http.Response, error) {
	s := c.current()
	if s.err != nil {
		return nil, s.err
	}
	prepared, err := http.NewRequestWithContext(ctx, r.method, c.URL(r.path, r.query), bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	if prepared.Header.Set("Accept", "application/json, */*"); r.body != nil {
		prepared.Header.Set("Content-Type", r.contentType)
	}
	response, err := s.http.Do(prepared)
	if err != nil {
		return nil, s.explain(ctx, err)
	}
	if warn, ok := ctx.Value(keyWarn).(target.Progress); ok {
		warnings, _ := utilnet.ParseWarningHeaders(response.Header.Values("Warning"))
		for _, warning := range warnings {
			warn("the cluster warns: " + warning.Text)
		}
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, s.refusal(response)
	}
	return response, nil
}

// retry waits out throttling, and under WithRetries a server that is away.
func retry(ctx context.Context, attempt func() error) error {
	p, _ := ctx.Value(keyTimeout).(timeout)
	for began, pause := time.Now(), 100*time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		err := attempt()
		away, transient := errors.AsType[*awayError](err)
		if !transient || ctx.Err() != nil {
			return err
		}
		limit := p.limit
		if away.throttled {
			limit = max(limit, callTime)
		}
		if time.Since(began) >= limit {
			return err
		}
		if p.tell != nil && time.Since(began) > time.Second/2 {
			p.tell(err.Error() + "; trying again")
		}
		if err := background.Sleep(ctx, max(pause, away.after)); err != nil {
			return err
		}
	}
}

// call returns the body of a successful answer.
func (c *Client) call(ctx context.Context, r request) (body []byte, err error) {
	err = retry(ctx, func() error {
		bounded, cancel := context.WithTimeoutCause(ctx, callTime, errors.New("it did not answer in "+strconv.Itoa(int(callTime.Seconds()))+"s"))
		defer cancel()
		response, err := c.open(bounded, r)
		if err == nil {
			defer response.Body.Close()
			if body, err = io.ReadAll(response.Body); err != nil {
				err = c.current().explain(bounded, err)
			}
		}
		if err != nil && ctx.Err() == nil && bounded.Err() != nil {
			return c.current().explain(ctx, err)
		}
		return err
	})
	return body, err
}

// Stream opens a path whose answer goes on, such as a log.
func (c *Client) Stream(ctx context.Context, path string, query url.Values) (body io.ReadCloser, err error) {
	err = retry(ctx, func() error {
		response, err := c.open(ctx, request{method: http.MethodGet, path: path, query: query})
		if err == nil {
			body = response.Body
		}
		return err
	})
	return body, err
}
