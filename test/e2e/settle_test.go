package e2e

import (
	"bytes"
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"testing"
)

// A busy engine tells of an exit seconds late. This one never does, and its container dies after it was first seen to run.
func TestSilenceOfTheEngineIsNotReadiness(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	socket, direct := needEngineSocket(t), p.with()
	var seenRunning atomic.Bool
	engine := &httputil.ReverseProxy{
		ErrorLog: log.New(io.Discard, "", 0),
		Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}},
		Rewrite: func(request *httputil.ProxyRequest) { request.Out.URL.Scheme, request.Out.URL.Host = "http", "engine" },
		ModifyResponse: func(response *http.Response) error {
			if !strings.HasSuffix(response.Request.URL.Path, "/json") {
				return nil
			}
			body, err := io.ReadAll(response.Body)
			response.Body = io.NopCloser(bytes.NewReader(body))
			if bytes.Contains(body, []byte(`"Running":true`)) && !seenRunning.Swap(true) {
				name := p.name + "-app-1"
				return direct.command("sh", "-c", "docker kill "+name+" && docker wait "+name).Run()
			}
			return err
		},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/events") {
			engine.ServeHTTP(w, r)
		} else if http.NewResponseController(w).Flush() == nil {
			<-r.Context().Done()
		}
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	p.compose(`services: {app: {image: busybox, command: [sleep, "600"]}}`)
	p.with("DOCKER_HOST=tcp://"+server.Listener.Addr().String()).try("up", "-d").exits(1).says("app failed", "exited with code 137")
}
