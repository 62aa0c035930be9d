package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/host/proc"
	"tutti/internal/host/supervisor"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

// readySchedule is how `ready.http` and `ready.tcp` are tried. They go on after the first pass, so that a
// service that stops answering is not called ready.
var readySchedule = schedule{eager: time.Millisecond, interval: 5 * time.Second, retry: time.Second, retries: 3}

const readyTimeout = 5 * time.Second

func (p *prober) followReady(ctx context.Context) {
	ready, s := p.instance.Checks.Ready, readySchedule
	if p.instance.Kind == stack.Container {
		s.eager = 20 * time.Millisecond
	}
	switch {
	case ready.Log != "":
		p.awaitLogLine(ctx, ready.Log)
	case ready.HTTP != "":
		p.poll(ctx, p.fromItself(p.tryHTTP), s)
	default:
		p.poll(ctx, p.fromItself(func(ctx context.Context) string { return p.target.accepts(ctx, p.latest(), ready.Endpoint) }), s)
	}
}

// fromItself refuses a first pass that came from another instance, which took the port after this one started.
// Any other holder may be a helper of its own, such as a container that it ran.
func (p *prober) fromItself(try attempt) attempt {
	return func(ctx context.Context) string {
		port, problem := p.instance.Checks.FixedPort, try(ctx)
		if problem != "" || port == 0 || p.health == stack.HealthPassing {
			return problem
		}
		if holder, found := proc.PortHolder(port, p.instance.PID); found && !slices.Contains([]string{"", p.instance.ID}, supervisor.IDOf(holder.PID)) {
			return fmt.Sprintf("port %d is taken by %s, which is what answers there", port, text.Printable(supervisor.InstanceOf(holder.PID)))
		}
		return ""
	}
}

var probeTransport = &http.Transport{DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10}

func (p *prober) tryHTTP(ctx context.Context) string {
	ready := p.instance.Checks.Ready
	address := p.latest().Backends[ready.Endpoint]
	if address == "" {
		return "its port cannot be reached from this machine; is it only on an internal network?"
	}
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	asked := "GET " + ready.HTTP
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+ready.HTTP, nil)
	if err != nil {
		return fmt.Sprintf("%s: %v", asked, err)
	}
	request.Header.Set("User-Agent", "tutti-probe")
	// Servers that check the Host header allow loopback, but not a container's changing address.
	_, port, _ := net.SplitHostPort(address)
	request.Host = net.JoinHostPort("127.0.0.1", port)
	response, err := probeTransport.RoundTrip(request)
	if err != nil {
		return fmt.Sprintf("%s on %s: %s", asked, address, describeNetworkError(err))
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusBadRequest {
		return ""
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 200)) // the status is the verdict; the body only explains it
	if strings.Contains(response.Header.Get("Content-Type"), "html") {
		body = nil
	}
	return text.OneLine(strings.TrimSuffix(fmt.Sprintf("%s answered %s: %s", asked, response.Status, body), ": "))
}

func describeNetworkError(err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Sprintf("no answer in %s", readyTimeout)
	}
	if system, ok := errors.AsType[*os.SyscallError](err); ok {
		return system.Err.Error()
	}
	return text.OneLine(err.Error())
}

// accepts returns "" if something listens on an instance's endpoint, and otherwise what is wrong.
func (t *Target) accepts(ctx context.Context, instance stack.Instance, endpoint string) string {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	address := instance.Backends[endpoint]
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return fmt.Sprintf("connecting to %s: %s", address, describeNetworkError(err))
	}
	defer conn.Close()
	for _, port := range instance.Ports {
		if instance.Kind == stack.Container && t.docker() != nil && port.Published != 0 && port.Address() == address {
			return t.acceptsBehindProxy(ctx, instance, port.Target, conn)
		}
	}
	return ""
}

// acceptsBehindProxy looks past Docker's port proxy, which accepts a connection when nothing listens.
func (t *Target) acceptsBehindProxy(ctx context.Context, instance stack.Instance, port int, conn net.Conn) string {
	closed := fmt.Sprintf("nothing listens on port %d beyond the container's own loopback", port)
	if listeners, _, visible := t.docker().Listeners(ctx, instance); visible {
		if target.ListensBeyondLoopback(listeners, port) {
			return ""
		}
		return closed
	}
	// The proxy hangs up as soon as it has been refused; a server waits or speaks.
	_ = conn.SetReadDeadline(time.Now().Add(250 * time.Millisecond)) // it fails only on a closed connection, as the read will
	if _, err := conn.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		return ""
	}
	return closed
}

var errMatched = errors.New("matched")

func (p *prober) awaitLogLine(ctx context.Context, pattern string) {
	if p.health == stack.HealthPassing {
		return
	}
	expression, err := regexp.Compile(pattern)
	if err != nil {
		p.notYet(err.Error())
		return
	}
	// Docker notes a start after the first lines are out, so this run begins where the last one ended.
	lines := stack.LogRange{Since: p.instance.FinishedAt}
	for pause := time.Duration(0); background.Sleep(ctx, pause) == nil; {
		err := p.target.Logs(ctx, p.instance, lines, func(line stack.LogLine) error {
			if !line.Note && expression.MatchString(strings.TrimRight(text.Uncoloured(string(line.Data)), "\r\n")) {
				return errMatched
			}
			return nil
		})
		if errors.Is(err, errMatched) {
			p.pass()
			return
		}
		p.notYet(fmt.Sprintf("no line of its log matches %q yet", pattern))
		if lines.Follow { // the stream broke
			pause = time.Second
		}
		lines.Follow = true
	}
}
