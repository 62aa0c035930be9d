package gateway

import (
	"context"
	"crypto/x509"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/stack"
)

// spawned is a client whose gateway is a process of its own.
func spawned(t *testing.T) Client {
	c := newTestClient(t)
	t.Cleanup(func() { check(t, c.Kill(context.Background())) })
	return c
}

func TestAnUpgradeDropsNoRequestAndEndsNoStream(t *testing.T) {
	t.Parallel()
	c, ctx, local := spawned(t), t.Context(), freePorts()
	check(t, c.Upgrade(ctx))
	equal(t, c.Locked(), false)

	useLocalPorts(t, c, local)
	authority, err := LocalAuthority(c.home)
	check(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(authority.Certificate())
	web := putOnFreePort(t, c, siteRoute("web/http", httpBackend(t, answerAs("o")), Site{Host: localName}))
	other, first := c.forStack("till"), tcpBackend(t, greetAndEcho("a"))
	check(t, other.Put(ctx, siteRoute("web/http", httpBackend(t, answerAs("o")), Site{Host: "web.till.localhost"})))
	db := putOnFreePort(t, other, Route{Name: "db/main", Protocol: stack.TCP, Backends: []string{first}, Socket: filepath.Join(t.TempDir(), "s")})
	stream := dial(t, "tcp", addressOf(db)).expect("a")
	check(t, c.Upgrade(ctx))
	equal(t, len(c.Predecessors()), 0)

	var progresses []func()
	var stops []func() string
	for _, url := range []string{"http://" + addressOf(web), urlOf(HTTPS, localName, local), urlOf(HTTP, "web.till.localhost", local)} {
		progress, stop := keepCalling(t, url, browser(t, http1, roots), browser(t, http1Closing, roots), browser(t, http2, roots))
		progresses, stops = append(progresses, progress), append(stops, stop)
	}
	c.Version = "another"
	for range 2 {
		check(t, c.Upgrade(ctx))
		for _, progress := range progresses {
			progress()
		}
	}
	for _, stop := range stops {
		equal(t, stop(), "")
	}
	stream.send("still").expect("still")
	dial(t, "unix", db.Socket).expect("a").Close()
	residents, err := background.Residents(string(c.home))
	check(t, err)
	equal(t, len(residents), 1)

	// The stream is two gateways back, and an update still waits for it.
	db.Backends = []string{tcpBackend(t, greetAndEcho("b"))}
	check(t, other.Put(ctx, db))
	dial(t, "tcp", addressOf(db)).expect("b")
	brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	equal(t, errorOf(other.Drain(brief, []string{first}, timeout)), context.DeadlineExceeded)
	check(t, errors.Join(stream.Close(), errorOf(other.Drain(ctx, []string{first}, timeout))))
	eventually(t, "the retired gateways have left", func() bool { return len(c.Predecessors()) == 0 })
}

func TestAnUpgradeThatWasCutOffIsFinished(t *testing.T) {
	t.Parallel()
	c, ctx := spawned(t), t.Context()
	route := putOnFreePort(t, c, Route{Name: "db/main", Protocol: stack.TCP, Backends: []string{tcpBackend(t, greetAndEcho("a"))}})
	check(t, c.Call(ctx, http.MethodPost, retirePath, nil, nil))
	eventually(t, "it has given up its lock", func() bool { return !c.Locked() })
	stream := dial(t, "tcp", addressOf(route)).expect("a")
	check(t, errors.Join(c.Upgrade(ctx), c.Delete(ctx, route.Name)))
	equal(t, stream.rest(), "")
	eventually(t, "the retired gateway has left", func() bool { return len(c.Predecessors()) == 0 })
}

func TestAGatewayWithoutASuccessorTakesItsPlaceAgain(t *testing.T) {
	t.Parallel()
	f := start(t, stack.TCP, tcpBackend(t, greetAndEcho("a")))
	f.gateway.mu.Lock()
	f.gateway.successorTimeout = 0
	f.gateway.mu.Unlock()
	check(t, f.Call(t.Context(), http.MethodPost, retirePath, nil, nil))
	eventually(t, "it answers again", func() bool {
		routes, _ := f.Routes(t.Context())
		return len(routes) == 1
	})
	equal(t, len(f.Predecessors()), 0)
	f.dial().expect("a")
}

func TestAStacksOwnGatewayIsReplacedAtItsAddresses(t *testing.T) {
	t.Parallel()
	c, ctx := spawned(t), t.Context()
	// That of an earlier release is asked without a stack's id.
	own := Client{Client: background.NewClient(process(c.home.Stack(c.stack)))}
	route := putOnFreePort(t, own, Route{Name: "db/main", Protocol: stack.TCP, Backends: []string{tcpBackend(t, greetAndEcho("a"))}})
	check(t, c.Upgrade(ctx))
	equal(t, own.Locked(), false)
	dial(t, "tcp", addressOf(route)).expect("a")
}

func TestARecalledGatewayKeepsItsLocalNames(t *testing.T) {
	t.Parallel()
	f := startSites(t)
	f.serve(answerAs("a"), Site{Host: localName})
	before, err := LocalAuthority(f.home)
	check(t, errors.Join(err, os.Remove(localPortsFile(f.Dir)), os.Remove(filepath.Join(f.Dir, "authority.pem")), f.gateway.restore()))
	after, err := LocalAuthority(f.home)
	check(t, err)
	equal(t, string(after.PEM()), string(before.PEM()))
	ports, err := LocalPorts(f.home)
	check(t, err)
	equal(t, ports, f.local)
}

func TestAStacksDeletedSocketsComeBackWhenItIsOpened(t *testing.T) {
	t.Parallel()
	f := start(t, stack.TCP, tcpBackend(t, greetAndEcho("a")))
	f.route.Socket = filepath.Join(f.home.Stack(f.stack), "s")
	check(t, errors.Join(f.Put(t.Context(), f.route), os.RemoveAll(f.home.Stack(f.stack)), f.Upgrade(t.Context())))
	_, err := os.Stat(f.route.Socket)
	check(t, err)
}
