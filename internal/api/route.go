package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"tutti/internal/core"
	"tutti/internal/host/background"
	"tutti/internal/secret"
	"tutti/internal/stack"
)

// side is where a route is served, if not on both.
type side int

const (
	// onSocket is for what carries secrets or a command's own state. It is not in the OpenAPI document.
	onSocket side = iota + 1
	onPort
)

// about is what is said of a route, beside what its types tell.
type about struct {
	// pattern is a method and a path under the prefix.
	pattern, id, summary string
	side                 side
	// open is set where the result holds no secret, and a form would send a hidden value back as the real one.
	open bool
	// masked is set where secrets are hidden from commands too.
	masked bool
	// lasts is set for a request that counts as an open stream.
	lasts bool
	// media is the result's type where that is not JSON.
	media string
}

// route is one operation of the API. The router and the OpenAPI document are both made from a list of these.
type route struct {
	about
	params, body, result reflect.Type
	serve                func(*call) error
}

// call is one request.
type call struct {
	*server
	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context
	// public is set on the port, where requests are checked strictly and secrets are hidden.
	public bool
	// ref is the stack in the path, if there is one.
	ref core.Ref
	// stackID is that of the stack that the request is about, whose secrets the answer may hold.
	stackID string
	// warnings are what reading a file has given.
	warnings []stack.Notice
}

type none = background.None

// raw makes a route whose handler writes the answer itself.
func raw[Params any](a about, handle func(*call, Params) error) route {
	return route{about: a, params: reflect.TypeFor[Params](), serve: func(c *call) error {
		var params Params
		values := c.r.URL.Query()
		if c.public {
			if err := checkNames(values, reflect.TypeFor[Params]()); err != nil {
				return err
			}
		}
		if err := bind(values, &params); err != nil {
			return err
		}
		if err := c.findSubject(); err != nil {
			return err
		}
		if a.lasts && c.public {
			defer c.streams.Add(-1)
			if c.streams.Add(1) > maxStreams {
				c.w.Header().Set("Retry-After", "5")
				return problemf(http.StatusTooManyRequests, "%d streams are open already; close one", maxStreams)
			}
		}
		return handle(c, params)
	}}
}

// answer makes a route with a JSON result.
func answer[Params, In, Out any](a about, handle func(*call, Params, In) (Out, error)) route {
	r := raw(a, func(c *call, params Params) error {
		var in In
		if err := c.decode(&in); err != nil {
			return err
		}
		out, err := handle(c, params, in)
		if err != nil {
			return err
		}
		data, err := c.encode(a, out)
		if err != nil {
			return err
		}
		c.reply(mediaJSON, append(data, '\n'))
		return nil
	})
	r.body, r.result = reflect.TypeFor[In](), reflect.TypeFor[Out]()
	return r
}

const mediaJSON = "application/json"

// reply sends a whole answer.
func (c *call) reply(media string, data []byte) {
	_ = c.streamWriter(media).Send(data) // a client that left needs no answer
}

// maxPortBody is small, since a caller on the port sends names and answers, and not whole stacks.
const maxPortBody = 1 << 20

func (c *call) decode(in any) error {
	limit := int64(background.MaxBody)
	if c.public {
		limit = maxPortBody
		controller := http.NewResponseController(c.w)
		_ = controller.SetReadDeadline(time.Now().Add(timeout)) // a connection that is gone fails the read too
		defer func() { _ = controller.SetReadDeadline(time.Time{}) }()
	}
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, limit))
	if is[*http.MaxBytesError](err) {
		return problemf(http.StatusRequestEntityTooLarge, "the request is larger than %d MiB", limit>>20)
	}
	if err == nil && len(body) > 0 {
		decoder := json.NewDecoder(bytes.NewReader(body))
		if c.public {
			decoder.DisallowUnknownFields()
		}
		if err = decoder.Decode(in); err == nil && len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0 {
			err = errors.New("something follows its JSON")
		}
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return stack.Invalidf("cannot read the request: %s cannot be a JSON %s; %s/openapi.json gives its type", cmp.Or(mismatch.Field, "the body"), mismatch.Value, prefix)
	} else if err != nil {
		return stack.Invalidf("cannot read the request: %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

func (c *call) hider() *secret.Hider { return c.core.Hider(cmp.Or(c.stackID, c.ref.Name)) }

func (c *call) encode(a about, out any) ([]byte, error) {
	data, err := json.Marshal(out)
	if c.public && !a.open || a.masked {
		data = hideInJSON(data, c.hider())
	}
	return data, err
}

func (c *call) problem(err error) *background.Problem {
	problem := toProblem(err)
	if problem.Title = http.StatusText(problem.Status); c.public {
		problem.Detail, problem.Errors = inFields(c.hider().Hide(problem.Detail)), hideInJSON(problem.Errors, c.hider())
	}
	return problem
}

// router serves the routes of one side.
func (s *server) router(public bool) *http.ServeMux {
	mux, methods := http.NewServeMux(), map[string][]string{}
	for _, route := range s.routes() {
		if route.side == onSocket && public || route.side == onPort && !public {
			continue
		}
		method, path, _ := strings.Cut(route.pattern, " ")
		methods[path] = append(methods[path], method)
		mux.HandleFunc(method+" "+prefix+path, s.handler(public, route.serve))
	}
	for path, allowed := range methods {
		slices.Sort(allowed)
		mux.HandleFunc(prefix+path, s.handler(public, func(c *call) error {
			c.w.Header().Set("Allow", strings.Join(allowed, ", "))
			return problemf(http.StatusMethodNotAllowed, "this route takes %s", strings.Join(allowed, " and "))
		}))
	}
	mux.HandleFunc("/api/", s.handler(public, func(*call) error {
		return problemf(http.StatusNotFound, "there is no such route; %s/openapi.json lists them", prefix)
	}))
	mux.HandleFunc("GET /metrics", s.handler(public, (*call).metrics))
	return mux
}

func (s *server) handler(public bool, serve func(*call) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := &call{server: s, w: w, r: r, ctx: r.Context(), public: public}
		if err := serve(c); err != nil {
			background.Fail(w, r, c.problem(err))
		}
	}
}
