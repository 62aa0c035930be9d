package api

import (
	"context"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"tutti/internal/background"
	"tutti/internal/engine"
	"tutti/internal/home"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/store"
	"tutti/internal/target"
	"tutti/internal/target/gitops"
	"tutti/internal/target/kube"
	"tutti/internal/target/local"
)

// linger is how long a daemon that was started on demand waits for another command once it has nothing to watch.
const linger = 5 * time.Second

// Serve is the daemon's main function. One that was started on demand leaves when it has nothing to do.
func Serve(ctx context.Context, dir home.Dir, version string, onDemand bool) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := &server{stop: stop, build: buildTime(), self: Daemon{PID: os.Getpid(), Running: true, Version: version, Since: time.Now(), Home: string(dir)}}
	return dir.Explain(process(dir).Serve(ctx, func() (background.Service, error) {
		db, err := store.Open(dir)
		if err != nil {
			return background.Service{}, err
		}
		if s.engine, err = engine.New(db, dir, local.Type, kube.Type, gitops.Type); err != nil {
			db.Close()
			return background.Service{}, err
		}
		service := background.Service{Handler: s.routes(), Busy: s.engine.Busy, Changed: &s.engine.Changed, Linger: -1, Close: func() {
			s.engine.Close()
			db.Close()
		}}
		if onDemand {
			service.Linger = linger
		}
		return service, nil
	}))
}

type server struct {
	engine *engine.Engine
	self   Daemon
	build  int64
	stop   func()
}

// call is a request about one stack.
type call struct {
	*query
	ctx context.Context
	ref engine.Ref
}

// stackName is Compose's rule for project names. It also makes a name safe as the name of a folder.
var stackName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,199}$`)

func callOf(r *http.Request) call {
	c := call{query: &query{Values: r.URL.Query()}, ctx: r.Context()}
	c.ref = engine.Ref{Name: r.PathValue("stack"), HostOnly: c.flag("host_only"), Watched: c.flag("watched"), Defined: c.Values["defined"]}
	c.ref.Connection, c.ref.Cluster = parse(c.query, "engine", fromJSON[target.Connection]), parse(c.query, "cluster", fromJSON[target.Cluster])
	if c.ref.Cluster != nil {
		c.ref.Env = decodeEnv(r.Header.Get(headerEnv))
	}
	if strings.Contains(r.Pattern, "{stack}") && !stackName.MatchString(c.ref.Name) {
		c.err = stack.Invalidf("%q is no stack name; use up to 200 lowercase letters, digits, hyphens and underscores", c.ref.Name)
	}
	return c
}

// answer adapts a handler that reads its parameters and then returns the work to do, which runs only if they
// were all well-formed.
func answer[In, Out any](read func(call, In) func() (Out, error)) http.Handler {
	return background.Handle(func(r *http.Request, in In) (out Out, err error) {
		c := callOf(r)
		if work := read(c, in); c.err == nil {
			out, c.err = work()
		}
		return out, toProblem(c.err)
	})
}

func stream[Out any](read func(c call, send func(Out) error) func() error) http.Handler {
	return background.HandleStream(func(r *http.Request, send func(Out) error) error {
		c := callOf(r)
		if work := read(c, send); c.err == nil {
			c.err = work()
		}
		return toProblem(c.err)
	})
}

type none = background.None

func (s *server) routes() http.Handler {
	mux := http.NewServeMux()
	route := func(method, path string, handler http.Handler) { mux.Handle(method+" "+prefix+path, handler) }
	s.daemonRoutes(route)
	s.operationRoutes(route)
	s.stackRoutes(route)
	s.trafficRoutes(route)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if build, _ := strconv.ParseInt(r.Header.Get(headerBuild), 10, 64); build > s.build {
			// The client starts its own binary when it finds this one gone.
			s.stop()
			panic(http.ErrAbortHandler)
		}
		mux.ServeHTTP(w, r)
	})
}

type router func(method, path string, handler http.Handler)

func (s *server) daemonRoutes(route router) {
	route("GET", "/daemon", background.Handle(func(*http.Request, none) (Daemon, error) { return s.self, nil }))
	route("POST", "/daemon/stop", background.Handle(func(*http.Request, none) (Daemon, error) {
		s.stop()
		return s.self, nil
	}))
}

func (s *server) operationRoutes(route router) {
	route("POST", "/stacks/{stack}/operations", answer(func(c call, request engine.Request) func() (submitted, error) {
		if request.ID == "" {
			request.ID = newID()
		}
		return func() (submitted, error) {
			id, err := s.engine.Submit(c.ctx, c.ref, request)
			return submitted{id}, err
		}
	}))
	route("GET", "/operations/{id}", background.HandleStream(func(r *http.Request, send func(stack.Operation) error) error {
		return toProblem(s.engine.Follow(r.Context(), r.PathValue("id"), r.URL.Query().Get("follow") == "true", send))
	}))
	route("POST", "/operations/{id}/cancel", background.Handle(func(r *http.Request, _ none) (cancellation, error) {
		return cancellation{s.engine.Cancel(r.PathValue("id"))}, nil
	}))
}

func (s *server) stackRoutes(route router) {
	e := s.engine
	route("GET", "/stacks", answer(func(c call, _ none) func() ([]engine.Summary, error) {
		return func() ([]engine.Summary, error) { return e.List(c.ctx, c.ref.Connection) }
	}))
	route("GET", "/stacks/{stack}/places", answer(func(c call, _ none) func() (engine.Places, error) {
		return func() (engine.Places, error) { return e.Places(c.ref.Name), nil }
	}))
	route("GET", "/stacks/{stack}/installation", answer(func(c call, _ none) func() (engine.Installation, error) {
		return func() (engine.Installation, error) { return e.Installation(c.ctx, c.ref) }
	}))
	route("GET", "/stacks/{stack}/imported", answer(func(c call, _ none) func() (*stack.Stack, error) {
		return func() (*stack.Stack, error) { return e.Imported(c.ref) }
	}))
	route("GET", "/stacks/{stack}/stats", stream(func(c call, send func(engine.Stats) error) func() error {
		selection := c.selection()
		return func() error { return e.Stats(c.ctx, c.ref, selection, send) }
	}))
	route("GET", "/stacks/{stack}", answer(func(c call, _ none) func() (engine.Status, error) {
		selection, details := c.selection(), c.flag("details")
		return func() (engine.Status, error) { return e.Status(c.ctx, c.ref, selection, details) }
	}))
	route("GET", "/stacks/{stack}/why", answer(func(c call, _ none) func() (engine.Explanation, error) {
		selection := c.selection()
		return func() (engine.Explanation, error) { return e.Why(c.ctx, c.ref, selection) }
	}))
	route("POST", "/stacks/{stack}/plan", answer(func(c call, request engine.Request) func() (engine.PlanResult, error) {
		showValues := c.flag("show_values")
		return func() (engine.PlanResult, error) { return e.Plan(c.ctx, c.ref, request, showValues) }
	}))
	route("POST", "/stacks/{stack}/addresses", answer(func(c call, service stack.Service) func() (map[string]stack.Address, error) {
		return func() (map[string]stack.Address, error) { return e.Reserve(c.ctx, c.ref, &service) }
	}))
	route("POST", "/stacks/{stack}/environment", answer(func(c call, query engine.EnvironmentQuery) func() (engine.Environment, error) {
		return func() (engine.Environment, error) { return e.Environment(c.ctx, c.ref, query) }
	}))
	route("GET", "/stacks/{stack}/revisions", answer(func(c call, _ none) func() ([]stack.Revision, error) {
		return func() ([]stack.Revision, error) { return e.History(c.ctx, c.ref) }
	}))
	route("GET", "/stacks/{stack}/difference", answer(func(c call, _ none) func() ([]plan.Step, error) {
		from, to, showValues := c.number("from"), c.number("to"), c.flag("show_values")
		return func() ([]plan.Step, error) { return e.Difference(c.ctx, c.ref, from, to, showValues) }
	}))
	route("GET", "/stacks/{stack}/watch", stream(func(c call, send func(engine.Status) error) func() error {
		return func() error { return e.Watch(c.ctx, c.ref, send) }
	}))
	route("GET", "/stacks/{stack}/logs", stream(func(c call, send func([]stack.LogLine) error) func() error {
		q := engine.LogQuery{Selection: c.selection(), Operation: c.Get("operation"), UntilQuiet: c.flag("until_quiet")}
		q.LogRange = stack.LogRange{Since: c.time("since"), Until: c.time("until"), Follow: c.flag("follow")}
		if c.Has("tail") {
			q.Tail = new(max(0, c.number("tail")))
		}
		return func() error { return e.Logs(c.ctx, c.ref, q, send) }
	}))
	route("GET", "/stacks/{stack}/events", stream(func(c call, send func(stack.Event) error) func() error {
		selection, span := c.selection(), engine.EventRange{After: int64(c.number("after")), Since: c.time("since"), Until: c.time("until")}
		return func() error { return e.Events(c.ctx, c.ref, selection, span, send) }
	}))
}
