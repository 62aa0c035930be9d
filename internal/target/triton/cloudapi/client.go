// Package cloudapi is a client for the part of Triton's CloudAPI that lists, starts, stops and deletes machines.
package cloudapi

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

const (
	// timeout bounds one request, and throttleTimeout the time for which one is asked again when it is throttled.
	timeout         = 30 * time.Second
	throttleTimeout = time.Minute
	firstPause      = 250 * time.Millisecond
	longestPause    = 15 * time.Second
	// attempts is how often a request is sent that fails for no fault of its own.
	attempts  = 3
	maxAnswer = 64 << 20
)

// Client talks to one account. All its callers back off together.
type Client struct {
	at    target.DataCentre
	http  *http.Client
	slots chan struct{}

	mu   sync.Mutex
	sign signFunc
	// pause grows with each throttled request and shrinks with each other one. None is sent before notBefore.
	pause     time.Duration
	notBefore time.Time
}

// New contacts no one, and reads no key yet.
func New(at target.DataCentre) *Client {
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{InsecureSkipVerify: at.Insecure},
		MaxIdleConnsPerHost: 8, IdleConnTimeout: time.Minute,
	}
	// A signature is for one address.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{at: at, http: &http.Client{Transport: transport, CheckRedirect: stay}, slots: make(chan struct{}, 8)}
}

// Close ends the connections that are not in use.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// answer is CloudAPI's to one request.
type answer struct {
	status int
	header http.Header
	body   []byte
}

func (a answer) throttled() bool { return a.status == http.StatusTooManyRequests }

func (a answer) gone() bool { return a.status == http.StatusGone || a.status == http.StatusNotFound }

func (a answer) ok() bool { return a.status/100 == 2 }

func (a answer) String() string {
	var refusal struct{ Code, Message string }
	if json.Unmarshal(a.body, &refusal) != nil || refusal.Message == "" {
		return fmt.Sprintf("%d %s", a.status, http.StatusText(a.status))
	}
	return text.OneLine(fmt.Sprintf("%s (%s)", refusal.Message, cmp.Or(refusal.Code, strconv.Itoa(a.status))))
}

func (c *Client) unreachable(format string, args ...any) error {
	return &stack.UnreachableError{Message: "CloudAPI at " + c.at.URL + " " + fmt.Sprintf(format, args...)}
}

// call asks until it has an answer that asking again would not change. Each of our requests may be repeated.
func (c *Client) call(ctx context.Context, method, path string) (answer, error) {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		return answer{}, context.Cause(ctx)
	}
	for began, failures := time.Now(), 0; ; {
		c.mu.Lock()
		wait := time.Until(c.notBefore)
		c.mu.Unlock()
		if time.Since(began)+wait > throttleTimeout && wait > 0 {
			return answer{}, c.unreachable("keeps throttling the account %s; try again later", c.at.Account)
		}
		if err := background.Sleep(ctx, wait); err != nil {
			return answer{}, err
		}
		a, err := c.send(ctx, method, path)
		if _, unsigned := errors.AsType[*stack.UnreachableError](err); unsigned || ctx.Err() != nil {
			return a, cmp.Or(context.Cause(ctx), err)
		}
		switch c.pace(a); {
		case a.throttled():
			continue
		case err == nil && a.status == http.StatusUnauthorized:
			return a, c.unreachable("does not accept the key for the account %s: %s; check the account's name, that the key is one of its own, and this machine's clock", c.at.Account, a)
		case err == nil && a.status < http.StatusInternalServerError:
			return a, nil
		}
		if failures++; failures < attempts {
			_ = background.Sleep(ctx, time.Duration(failures)*firstPause) // the next round sees the end of ctx
		} else if err != nil {
			return a, c.unreachable("cannot be reached: %v; check its URL", err)
		} else {
			return a, c.unreachable("fails: %s; try again later", a)
		}
	}
}

func (c *Client) pace(a answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !a.throttled() {
		c.pause /= 2
	} else if !time.Now().Before(c.notBefore) { // requests that were refused together count once
		c.pause = min(max(2*c.pause, firstPause), longestPause)
		asked, _ := strconv.Atoi(a.header.Get("Retry-After")) // only a proxy in front of it sets that
		c.notBefore = time.Now().Add(max(c.pause, time.Duration(min(asked, 600))*time.Second))
	}
}

func (c *Client) send(ctx context.Context, method, path string) (answer, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer in %s", timeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.at.URL+"/"+url.PathEscape(c.at.Account)+path, nil)
	if err != nil {
		return answer{}, err
	}
	request.Header = http.Header{"Accept": {"application/json"}, "Accept-Version": {"~9||~8"}, "User-Agent": {"tutti"}}
	if err := c.authorise(request); err != nil {
		return answer{}, &stack.UnreachableError{Message: "cannot sign a request to CloudAPI: " + err.Error()}
	}
	response, err := c.http.Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return answer{}, wrapped.Err
	} else if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	return answer{response.StatusCode, response.Header, body}, err
}
