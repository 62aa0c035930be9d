package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"tutti/internal/host/background"
	"tutti/internal/target/kube/cluster"
)

const (
	// holdTime is how long a connection waits for a pod that takes it, and dialTime how long for one tunnel.
	holdTime = 30 * time.Second
	dialTime = 10 * time.Second
	// Pods that refuse are asked again after pauses that double, for long enough to learn that they have died.
	firstPause = 100 * time.Millisecond
	lastPause  = 3200 * time.Millisecond
	// maxReplay bounds what is kept of a caller's first bytes, for another pod if this one refuses.
	maxReplay = 1 << 20
	// A node does not pass a half-close on: it cuts the connection a second later. So the end of a request is held
	// back for answerTime, or until the answer has paused for quietTime.
	answerTime = 5 * time.Second
	quietTime  = time.Second
)

// Forwarder passes connections to the pods of one service.
type Forwarder struct {
	open    func(ctx context.Context, pod string, port int) (*tunnel, error)
	changed background.Signal

	mu   sync.Mutex
	pods []string
	turn int
}

// NewForwarder returns one that has no pods yet.
func NewForwarder(client *cluster.Client) *Forwarder {
	return &Forwarder{open: func(ctx context.Context, pod string, port int) (*tunnel, error) {
		return openTunnel(ctx, client, pod, port)
	}}
}

// Use names the pods that take new connections.
func (f *Forwarder) Use(pods []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.pods, pods) {
		f.pods = pods
		f.changed.Fire()
	}
}

// next returns the pod whose turn it is, or "".
func (f *Forwarder) next(except []string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	for range f.pods {
		if f.turn++; !slices.Contains(except, f.pods[f.turn%len(f.pods)]) {
			return f.pods[f.turn%len(f.pods)]
		}
	}
	return ""
}

// Serve relays a connection to a port, and closes it. An error says why no pod took it.
func (f *Forwarder) Serve(parent context.Context, conn net.Conn, port int) error {
	defer conn.Close()
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	held, stop := context.WithTimeout(ctx, holdTime)
	defer stop()
	c := newCaller(ctx, conn)
	var tried []string
	var refusal error
	for pause := firstPause; held.Err() == nil; {
		changed := f.changed.Wait()
		pod := f.next(tried)
		if pod == "" {
			var again <-chan time.Time
			if tried != nil && f.next(nil) != "" {
				if pause > lastPause {
					break
				}
				again, pause = time.After(pause), 2*pause
			}
			select {
			case <-changed:
				pause = firstPause
			case <-again:
			case <-held.Done():
			}
			tried = nil
			continue
		}
		dialling, stop := context.WithTimeoutCause(ctx, dialTime, errors.New("the cluster did not answer in "+dialTime.String()))
		t, err := f.open(dialling, pod, port)
		if stop(); err == nil {
			err = c.relay(ctx, t)
		}
		if err == nil || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			return err
		}
		tried, refusal = append(tried, pod), fmt.Errorf("%s: %w", pod, err)
	}
	return cmp.Or(context.Cause(parent), refusal, errors.New("no pod was ready for "+holdTime.String()))
}

// caller is an accepted connection, which may be offered to one pod after another.
type caller struct {
	net.Conn
	// chunks is closed at the end of what it sends.
	chunks <-chan []byte
	// sent is what has been taken from chunks, unless that came to more than maxReplay.
	sent [][]byte
	size int
}

func newCaller(ctx context.Context, conn net.Conn) *caller {
	chunks := make(chan []byte)
	go func() {
		defer close(chunks)
		for buffer := make([]byte, 32<<10); ; {
			n, err := conn.Read(buffer)
			if n > 0 {
				select {
				case chunks <- slices.Clone(buffer[:n]):
				case <-ctx.Done():
					return
				}
			}
			if err != nil {
				return
			}
		}
	}()
	return &caller{Conn: conn, chunks: chunks}
}

// notDialled matches what a node says when it has not reached the port, so that the program has seen nothing.
var notDialled = regexp.MustCompile(`(?i)failed to connect|connection refused|failed to find sandbox|is closed|not running|not found`)

// relay returns an error only if the connection can still go to another pod.
func (c *caller) relay(parent context.Context, t *tunnel) error {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	context.AfterFunc(ctx, t.release)
	defer context.AfterFunc(parent, func() { _ = c.Close() })()
	heard := make(chan struct{}, 1)
	var sending sync.WaitGroup
	sending.Go(func() { c.send(ctx, t, heard) })
	answered, err := io.Copy(writerFunc(func(data []byte) (int, error) {
		select {
		case heard <- struct{}{}:
		default:
		}
		return c.Write(data)
	}), t)
	var verdict error
	if answered == 0 && err == nil {
		giveUp := time.AfterFunc(quietTime, cancel)
		verdict = t.verdict()
		giveUp.Stop()
	}
	cancel()
	sending.Wait()
	if verdict == nil || c.size > maxReplay || !notDialled.MatchString(verdict.Error()) {
		return nil
	}
	return errors.New("nothing answers on that port of its loopback address")
}

// send passes on what the caller sends, and its end. heard tells of each piece of the answer.
func (c *caller) send(ctx context.Context, to io.WriteCloser, heard <-chan struct{}) {
	linger := time.Duration(0)
	for _, chunk := range c.sent {
		if _, err := to.Write(chunk); err != nil {
			return
		}
		linger = answerTime
	}
	for chunks := c.chunks; ; {
		var over <-chan time.Time
		if chunks == nil {
			over = time.After(linger)
		}
		select {
		case chunk, open := <-chunks:
			if !open {
				chunks = nil
				continue
			}
			if c.size, c.sent, linger = c.size+len(chunk), append(c.sent, chunk), answerTime; c.size > maxReplay {
				c.sent = nil
			}
			if _, err := to.Write(chunk); err != nil {
				return
			}
		case <-heard:
			linger, c.sent, c.size = quietTime, nil, maxReplay+1
		case <-over:
			_ = to.Close() // it fails if the other side has gone
			return
		case <-ctx.Done():
			return
		}
	}
}
