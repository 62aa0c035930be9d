package supervisor

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/host/proc"
)

// Serve is the supervisor's main function. It returns when nothing runs and no daemon watches.
func Serve(ctx context.Context, dir string) error {
	var s *supervisor
	return process(dir).ServeRecallable(ctx, func() (_ background.Service, err error) {
		if s, err = open(dir); err != nil {
			return background.Service{}, err
		}
		return background.Service{Handler: s.routes(), Busy: s.busy, Changed: &s.changed, Linger: 100 * time.Millisecond}, nil
	}, func() error { return s.restore() })
}

// IsNotFound reports whether err says that the supervisor has no such instance.
func IsNotFound(err error) bool {
	var problem *background.Problem
	return errors.As(err, &problem) && problem.Status == http.StatusNotFound
}

func onInstance[In, Out any](s *supervisor, handle func(*http.Request, *instance, In) (Out, error)) http.Handler {
	return background.Handle(func(r *http.Request, in In) (out Out, err error) {
		i := s.find(r.PathValue("id"))
		if i == nil {
			return out, &background.Problem{Status: http.StatusNotFound, Detail: "the process was removed"}
		}
		return handle(r, i, in)
	})
}

func (s *supervisor) routes() http.Handler {
	type none = background.None
	mux := http.NewServeMux()
	mux.Handle("GET /v1/watch", background.HandleStream(func(r *http.Request, send func([]Record) error) error {
		return s.watch(r.Context(), send)
	}))
	mux.Handle("GET /v1/instances", background.Handle(func(*http.Request, none) ([]Record, error) {
		return s.list(), nil
	}))
	mux.Handle("PUT /v1/instances/{id}", background.Handle(func(_ *http.Request, in createRequest) (Record, error) {
		return s.create(in.Spec, in.Inheritance)
	}))
	mux.Handle("DELETE /v1/instances/{id}", background.Handle(func(r *http.Request, _ none) (none, error) {
		return none{}, s.remove(r.Context(), r.PathValue("id"))
	}))
	mux.Handle("POST /v1/instances/{id}/start", onInstance(s, func(r *http.Request, i *instance, in Inheritance) (Record, error) {
		err := i.start(r.Context(), in)
		return i.snapshot(), err
	}))
	mux.Handle("POST /v1/instances/{id}/stop", onInstance(s, func(r *http.Request, i *instance, in stopRequest) (Record, error) {
		err := i.stop(r.Context(), in.Grace)
		return i.snapshot(), err
	}))
	mux.Handle("POST /v1/instances/{id}/signal", onInstance(s, func(r *http.Request, i *instance, in signalRequest) (Record, error) {
		err := i.signal(r.Context(), in.Signal)
		return i.snapshot(), err
	}))
	mux.Handle("PUT /v1/instances/{id}/paused", onInstance(s, func(_ *http.Request, i *instance, paused bool) (Record, error) {
		err := i.setPaused(paused)
		return i.snapshot(), err
	}))
	mux.Handle("GET /v1/instances/{id}/env", onInstance(s, func(_ *http.Request, i *instance, _ none) (proc.Env, error) {
		i.mu.Lock()
		defer i.mu.Unlock()
		return i.environment(), nil
	}))
	mux.Handle("GET /v1/instances/{id}/output", onInstance(s, func(r *http.Request, i *instance, _ none) (Output, error) {
		seen, _ := strconv.ParseUint(r.URL.Query().Get("seen"), 10, 64)
		return i.awaitOutput(r.Context(), seen)
	}))
	mux.Handle("POST /v1/instances/{id}/input", onInstance(s, func(r *http.Request, i *instance, in inputRequest) (none, error) {
		_, _ = io.Copy(io.Discard, r.Body) // the server notices that a caller has left only after the body's end
		return none{}, i.input(r.Context(), in.Data)
	}))
	mux.Handle("PUT /v1/instances/{id}/size", onInstance(s, func(_ *http.Request, i *instance, size Size) (none, error) {
		i.resize(size)
		return none{}, nil
	}))
	mux.HandleFunc("POST /v1/exec", s.serveExec)
	return mux
}
