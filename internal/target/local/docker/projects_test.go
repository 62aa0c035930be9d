package docker

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"tutti/internal/stack"
	"tutti/internal/target"
)

// slowEngine has one Compose container, and takes its time over a ping and a listing.
func slowEngine(t *testing.T, ping, listing time.Duration) target.Connection {
	answer := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Api-Version", "1.41")
		w.Header().Set("Libpod-Api-Version", "5.8.0")
		w.Header().Set("Connection", "close")
		delay := listing
		if strings.HasSuffix(r.URL.Path, "/_ping") {
			delay = ping
		}
		select {
		case <-time.After(delay):
		case <-r.Context().Done():
		}
		labels := map[string]string{labelProject: "shop", labelService: "web", labelOneOff: "False", labelNumber: "1"}
		_ = json.NewEncoder(w).Encode([]any{map[string]any{"Id": "1", "State": "running", "Labels": labels}})
	})
	dial := func(context.Context) (net.Conn, error) {
		near, far := net.Pipe()
		go func() { _ = http.Serve(&oneConn{conn: far}, answer) }()
		return near, nil
	}
	return target.Connection{Tunnel: &target.Tunnel{Host: "ssh://" + t.Name(), Dial: dial}}
}

type oneConn struct {
	net.Listener
	conn net.Conn
	once sync.Once
}

func (l *oneConn) Accept() (conn net.Conn, err error) {
	err = net.ErrClosed
	l.once.Do(func() { conn, err = l.conn, nil })
	return conn, err
}

func (l *oneConn) Close() error { return nil }

// Podman's listing waits for every container that is starting or stopping, whoever's it is.
func TestProjectsOfABusyEngineAreListed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := new(census)
		if err := c.list(t.Context(), slowEngine(t, 0, 30*time.Second)); err != nil || len(c.members) != 1 {
			t.Fatalf("got %v, %v", c.members, err)
		}
	})
}

func TestAnEngineThatHangsIsGivenUpSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		err := new(census).list(t.Context(), slowEngine(t, time.Hour, 0))
		if silent, ok := errors.AsType[*stack.UnreachableError](err); !ok || !silent.TimedOut || time.Since(began) != censusTimeout {
			t.Fatalf("got %v after %s", err, time.Since(began))
		}
	})
}
