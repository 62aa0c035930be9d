package tritontest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/moby/moby/client"
	"github.com/moby/moby/client/pkg/versions"
)

const apiVersion = "/v1.21"

func transportTo(socket string) *http.Transport {
	return &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}
}

// EngineSocket returns the socket of the tests' Docker engine if that answers, and otherwise "".
func EngineSocket() string {
	socket, local := strings.CutPrefix(cmp.Or(os.Getenv("DOCKER_HOST"), client.DefaultDockerHost), "unix://")
	if !local {
		return ""
	}
	response, err := (&http.Client{Transport: transportTo(socket), Timeout: time.Minute}).Get("http://engine/_ping")
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return ""
	}
	return socket
}

// nearestVersion is the version of the API nearest to sdc-docker's that the engine speaks.
func (e *engine) nearestVersion() string {
	version, err := e.api.ServerVersion(e.ctx, client.ServerVersionOptions{})
	must(e.centre.t, err)
	if versions.GreaterThan(version.MinAPIVersion, strings.TrimPrefix(apiVersion, "/v")) {
		return "/v" + version.MinAPIVersion
	}
	return apiVersion
}

// errorsAsText turns the JSON that errors are from API 1.24 on into the plain text that they were before.
func errorsAsText(response *http.Response) error {
	if response.StatusCode < http.StatusBadRequest || response.Header.Get("Content-Type") != "application/json" || response.Request.Method == http.MethodHead {
		return nil
	}
	defer response.Body.Close()
	var failure struct{ Message string }
	err := json.NewDecoder(response.Body).Decode(&failure)
	response.Header = http.Header{"Content-Type": {"text/plain"}}
	response.Body, response.ContentLength = io.NopCloser(strings.NewReader(failure.Message)), -1
	return err
}

// endpoint holds an engine to what sdc-docker does.
type endpoint struct {
	*engine
	proxy *httputil.ReverseProxy
}

// WithDocker gives the data centre a Docker endpoint, in front of the engine at a socket.
func (d *DataCentre) WithDocker(socket string) *DataCentre {
	behind := newEngine(d, socket)
	spoken := behind.nearestVersion()
	e := endpoint{behind, &httputil.ReverseProxy{
		Transport: transportTo(socket), FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0), ModifyResponse: errorsAsText,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.Path = "http", "engine", spoken+r.In.URL.Path
		},
	}}
	routes := http.NewServeMux()
	for _, route := range []string{
		"GET /version", "GET /info", "GET /networks", "POST /build", "/images/", "GET /volumes", "/volumes/{name}", "/exec/",
		"POST /containers/{id}/start", "POST /containers/{id}/kill", "POST /containers/{id}/rename", "POST /containers/{id}/attach",
		"POST /containers/{id}/resize", "GET /containers/{id}/stats", "/containers/{id}/archive",
	} {
		routes.Handle(route, e.proxy)
	}
	routes.HandleFunc("GET /_ping", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "OK") }) // with no version
	routes.HandleFunc("POST /containers/create", e.create)
	routes.HandleFunc("GET /containers/{id}/json", e.inspect)
	routes.HandleFunc("POST /containers/{id}/exec", e.createExec)
	routes.HandleFunc("POST /volumes/create", e.createVolume)
	routes.Handle("GET /containers/{id}/logs", e.withQuery("since", "", "until", ""))
	routes.Handle("POST /containers/{id}/wait", e.withQuery("condition", ""))
	routes.Handle("POST /containers/{id}/stop", e.withQuery("signal", ""))
	routes.Handle("DELETE /containers/{id}", e.withQuery("v", "1")) // a machine's volumes are part of it
	routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "(NotImplemented) "+r.URL.Path+" is not implemented", http.StatusNotImplemented)
	})
	versioned := regexp.MustCompile(`^/v[0-9.]+`)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d.mu.Lock()
		d.requests = append(d.requests, "docker "+r.Method+" "+r.URL.Path)
		d.mu.Unlock()
		version := versioned.FindString(r.URL.Path)
		if version != "" && version != apiVersion {
			http.Error(w, "this endpoint speaks only "+apiVersion, http.StatusBadRequest)
			return
		}
		r.URL.Path, r.URL.RawPath = r.URL.Path[len(version):], ""
		routes.ServeHTTP(w, r)
	}))
	d.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	d.mu.Lock()
	defer d.mu.Unlock()
	d.engine, d.docker, d.DockerHost = e.engine, server.Config.Handler, "tcp://"+server.Listener.Addr().String()
	return d
}

// withQuery passes a request on with some parameters, given in pairs, set or emptied.
func (e endpoint) withQuery(pairs ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		for n := 0; n < len(pairs); n += 2 {
			query.Set(pairs[n], pairs[n+1])
		}
		r.URL.RawQuery = query.Encode()
		e.proxy.ServeHTTP(w, r)
	}
}

// decode reads the fields that body has, and so drops all others.
func decode(w http.ResponseWriter, r *http.Request, body any) bool {
	err := json.NewDecoder(r.Body).Decode(body)
	if err != nil {
		http.Error(w, "(Validation) "+err.Error(), http.StatusUnprocessableEntity)
	}
	return err == nil
}

func (e endpoint) forward(w http.ResponseWriter, r *http.Request, body any) {
	data, _ := json.Marshal(body) // it came from JSON
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(data)), int64(len(data))
	e.proxy.ServeHTTP(w, r)
}

func (e endpoint) createExec(w http.ResponseWriter, r *http.Request) {
	var body struct {
		AttachStdin, AttachStdout, AttachStderr, Tty bool
		User                                         string
		Cmd                                          []string
	}
	if decode(w, r, &body) {
		e.forward(w, r, body)
	}
}

func (e endpoint) createVolume(w http.ResponseWriter, r *http.Request) {
	body := struct {
		Name, Driver string
		Labels       map[string]string
	}{Labels: map[string]string{ownerLabel: e.owner}}
	if !decode(w, r, &body) {
		return
	}
	if body.Driver != "local" && body.Driver != "tritonnfs" {
		http.Error(w, "(Validation) a volume needs the driver tritonnfs", http.StatusUnprocessableEntity)
		return
	}
	body.Driver = "local"
	e.forward(w, r, body)
}
