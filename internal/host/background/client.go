package background

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// ErrLost means that the process went away in the middle of a request.
var ErrLost = errors.New("the connection was lost")

// Client calls a background process.
type Client struct {
	Process
	// Header goes with every request.
	Header   http.Header
	http     *http.Client
	starting sync.Mutex
	pulse    pulse
	// startRemote is set for a process on another machine.
	startRemote func(context.Context) error
}

// NewClient returns a client. It connects on first use.
func NewClient(p Process) *Client {
	return &Client{Process: p, Header: http.Header{}, http: &http.Client{Transport: &http.Transport{
		DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return p.Dial(ctx) },
		MaxIdleConnsPerHost: 8,
		IdleConnTimeout:     10 * time.Second,
		DisableCompression:  true,
	}}}
}

// Start is Process.Start for one caller at a time, so that many callers at once spawn only one process.
func (c *Client) Start(ctx context.Context) error {
	c.starting.Lock()
	defer c.starting.Unlock()
	if c.startRemote != nil {
		return c.startRemote(ctx)
	}
	return c.Process.Start(ctx)
}

// Close drops the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Gone reports whether err means that the process is not there, so that a successor could be asked.
func Gone(err error) bool { return errors.Is(err, ErrNotRunning) || errors.Is(err, ErrLost) }

// Retry runs call, starting the process whenever it is gone. Every call must be safe to repeat.
func (c *Client) Retry(ctx context.Context, call func() error) error {
	const mostInARow = 8
	for failures := 0; ; failures++ {
		began := time.Now()
		err := call()
		if time.Since(began) > time.Second {
			failures = 0
		}
		if !Gone(err) || failures == mostInARow {
			return err
		}
		if err := Sleep(ctx, time.Duration(failures*failures)*5*time.Millisecond); err != nil {
			return err
		}
		if err := c.Start(ctx); err != nil {
			return err
		}
	}
}

func (c *Client) send(ctx context.Context, method, path string, in any) (*http.Response, error) {
	var body []byte
	if in != nil {
		var err error
		if body, err = json.Marshal(in); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://tutti"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = c.Header.Clone()
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.broken(ctx, err)
	}
	if response.StatusCode < http.StatusBadRequest {
		return response, nil
	}
	defer response.Body.Close()
	problem := &Problem{Status: response.StatusCode}
	if json.NewDecoder(response.Body).Decode(problem) != nil {
		problem.Detail = fmt.Sprintf("the %s answered %s %s with %s", c.Name, method, path, response.Status)
	}
	return nil, problem
}

func (c *Client) broken(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, ErrNotRunning):
		return errors.Unwrap(err)
	}
	return fmt.Errorf("asking the %s: %w: %w", c.Name, ErrLost, err)
}

// Call sends in, if not nil, and decodes the answer into out, if not nil.
func (c *Client) Call(ctx context.Context, method, path string, in, out any) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	defer c.guard(ctx, giveUp)()
	response, err := c.send(ctx, method, path, in)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return c.broken(ctx, err)
	}
	if out == nil {
		return nil
	}
	return json.Unmarshal(body, out)
}

// Stream calls each for every result of a streaming GET, until the stream ends or each returns an error.
func Stream[Out any](ctx context.Context, c *Client, path string, each func(Out) error) error {
	return receive(ctx, c, path, each, func(body io.Reader) func(*Out) error {
		decoder := json.NewDecoder(body)
		return func(out *Out) error { return decoder.Decode(out) }
	})
}
