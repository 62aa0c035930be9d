// Package session connects this machine's terminal, files and ports to pods.
package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/klog/v2"
	"k8s.io/streaming/pkg/httpstream"

	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
)

// Attach connects streams to a running container's main process, until that ends. With only In, it returns once that
// has been passed on. What the process printed before is not repeated, and signals are left to the caller.
func Attach(ctx context.Context, client *cluster.Client, pod, container string, streams target.Streams) error {
	return stream(ctx, client, pod, "attach", url.Values{"container": {container}}, streams)
}

// subresource returns what a call that upgrades its connection needs.
func subresource(client *cluster.Client, pod, name string, query url.Values) (*rest.Config, *url.URL, error) {
	config, err := client.Config()
	if err != nil {
		return nil, nil, err
	}
	address, err := url.Parse(client.URL(client.Path(cluster.Pods, pod)+"/"+name, query))
	return config, address, err
}

// needsSPDY recognises a server or proxy without WebSockets, and a Role that allows `create` but not `get`.
func needsSPDY(err error) bool {
	return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
}

// stream runs one exec or attach. Nothing is written to the streams after it has returned.
func stream(ctx context.Context, client *cluster.Client, pod, verb string, query url.Values, streams target.Streams) error {
	// client-go only logs that it cannot read or write, and would then report success.
	ctx, fail := context.WithCancelCause(klog.NewContext(ctx, klog.Logger{}))
	defer fail(nil)
	guard := &guard{fail: fail}
	defer guard.shut()
	options := remotecommand.StreamOptions{Stdin: guard.reader(streams.In), Stdout: guard.writer(streams.Out), Stderr: guard.writer(streams.Err)}
	if streams.Terminal != nil {
		options.Tty, options.Stderr = true, nil
		options.TerminalSizeQueue = &sizes{ended: ctx.Done(), first: &streams.Terminal.Size, later: streams.Terminal.Resized}
	}
	for name, wanted := range map[string]bool{"stdin": options.Stdin != nil, "stdout": options.Stdout != nil, "stderr": options.Stderr != nil, "tty": options.Tty} {
		query.Set(name, strconv.FormatBool(wanted))
	}
	config, address, err := subresource(client, pod, verb, query)
	if err != nil {
		return err
	}
	executor, err := remotecommand.NewWebSocketExecutor(config, http.MethodGet, address.String())
	if err != nil {
		return err
	}
	if err = executor.StreamWithContext(ctx, options); needsSPDY(err) {
		if executor, err = remotecommand.NewSPDYExecutor(config, http.MethodPost, address); err == nil {
			err = executor.StreamWithContext(ctx, options)
		}
	}
	return cmp.Or(context.Cause(ctx), explain(client, verb, err))
}

// explain adds the hint to a refusal.
func explain(client *cluster.Client, verb string, err error) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("the cluster refuses: %w; ask for a Role with `get` and `create` on pods/%s in the namespace %s", err, verb, client.Namespace)
	}
	return err
}

// guard ends a stream whose input or output fails.
type guard struct {
	fail context.CancelCauseFunc

	mu     sync.RWMutex
	closed bool
}

func (g *guard) shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(data []byte) (int, error) { return f(data) }

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func (g *guard) reader(r io.Reader) io.Reader {
	if r == nil {
		return nil
	}
	return readerFunc(func(data []byte) (int, error) {
		n, err := r.Read(data)
		if err != nil && !errors.Is(err, io.EOF) {
			g.fail(err)
		}
		return n, err
	})
}

func (g *guard) writer(w io.Writer) io.Writer {
	if w == nil {
		return nil
	}
	return writerFunc(func(data []byte) (int, error) {
		g.mu.RLock()
		defer g.mu.RUnlock()
		if g.closed {
			return 0, io.ErrClosedPipe
		}
		n, err := w.Write(data)
		if err != nil {
			g.fail(err)
		}
		return n, err
	})
}

// sizes hands a terminal's sizes to client-go.
type sizes struct {
	ended <-chan struct{}
	first *target.Size
	later <-chan target.Size
}

func (s *sizes) Next() *remotecommand.TerminalSize {
	var size target.Size
	if s.first != nil {
		size, s.first = *s.first, nil
	} else {
		select {
		case size = <-s.later:
		case <-s.ended:
			return nil
		}
	}
	return &remotecommand.TerminalSize{Height: uint16(size.Rows), Width: uint16(size.Columns)}
}
