package gateway

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"log/slog"
	"net/http"
	"os"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/host/gateway/certs"
	"tutti/internal/stack"
)

// Serve is the gateway's main function. It returns when ctx ends, or shortly after the last route is deleted.
func Serve(ctx context.Context, dir string) error {
	// http.Transport would log what a backend sends out of turn, and no traffic may reach the disk.
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	log.SetOutput(io.Discard)
	return newGateway(dir).serve(ctx)
}

func (g *gateway) serve(ctx context.Context) error {
	return process(g.dir).ServeRecallable(ctx, func() (background.Service, error) {
		return background.Service{Handler: g.api(), Busy: g.busy, Changed: &g.changed, Linger: 100 * time.Millisecond, Close: g.close}, nil
	}, g.restore)
}

func stackOf(r *http.Request) string { return r.URL.Query().Get("stack") }

func ownerOf(r *http.Request) Owner { return Owner{stackOf(r), r.URL.Query().Get("name")} }

func (g *gateway) api() http.Handler {
	type none = background.None
	mux := http.NewServeMux()
	mux.Handle("GET /v1/routes", background.Handle(func(r *http.Request, _ none) ([]Route, error) {
		return g.list()[stackOf(r)], nil
	}))
	mux.Handle("GET /v1/stacks", background.Handle(func(*http.Request, none) (map[string][]Route, error) {
		return g.list(), nil
	}))
	mux.Handle("POST /v1/check", background.Handle(func(r *http.Request, sites []Site) (none, error) {
		return none{}, toProblem(g.checkSites(stackOf(r), sites))
	}))
	mux.Handle("PUT /v1/routes", background.Handle(func(r *http.Request, spec Route) (none, error) {
		if err := spec.check(); err != nil {
			return none{}, &background.Problem{Status: http.StatusBadRequest, Detail: err.Error()}
		}
		return none{}, toProblem(g.put(r.Context(), stackOf(r), spec))
	}))
	mux.Handle("DELETE /v1/routes", background.Handle(func(r *http.Request, _ none) (none, error) {
		g.delete(ownerOf(r))
		return none{}, nil
	}))
	mux.Handle("GET /v1/certificate", background.Handle(func(r *http.Request, _ none) (certs.Status, error) {
		return g.certificateStatus(r.Context(), r.URL.Query().Get("host"), r.URL.Query().Has("await"))
	}))
	mux.Handle("POST /v1/certificate", background.Handle(func(r *http.Request, _ none) (certs.Status, error) {
		host := r.URL.Query().Get("host")
		if holder := g.certificateOf(host); holder != nil {
			holder.Retry()
		}
		return g.certificateStatus(r.Context(), host, false)
	}))
	mux.Handle("GET /v1/probe", background.Handle(func(r *http.Request, _ none) (Probe, error) {
		return g.probes.issue(ownerOf(r)), nil
	}))
	mux.Handle("POST /v1/drain", background.Handle(func(r *http.Request, in drainRequest) (none, error) {
		return none{}, g.drain(r.Context(), stackOf(r), in.Backends, in.Limit)
	}))
	mux.Handle("GET /v1/watch", background.HandleStream(func(r *http.Request, send func(none) error) error {
		// A client repeats a request that got no answer at all, and might so reach a successor unawares.
		if err := send(none{}); err != nil {
			return err
		}
		return g.awaitEmpty(r.Context(), stackOf(r))
	}))
	mux.Handle("GET /v1/traffic", background.HandleStream(func(r *http.Request, send func(stack.TrafficBatch) error) error {
		var query stack.TrafficQuery
		if err := json.Unmarshal([]byte(r.URL.Query().Get("query")), &query); err != nil {
			return &background.Problem{Status: http.StatusBadRequest, Detail: "cannot read the query: " + err.Error()}
		}
		return g.traffic(r.Context(), stackOf(r), query, send)
	}))
	return mux
}
