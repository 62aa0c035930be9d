package background

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"
)

// ErrAlreadyRunning means that another process holds the lock.
var ErrAlreadyRunning = errors.New("already running")

// Service is what a background process serves.
type Service struct {
	Handler http.Handler
	// Busy reports whether there is work besides requests; Changed fires when that may have changed.
	Busy    func() bool
	Changed *Signal
	// Linger is how long the process stays with no request and no work. Negative means for ever.
	Linger time.Duration
	// Close runs after the last request, while the lock is still held.
	Close func()
}

// Serve takes the lock, calls open, and serves its result until ctx ends or it has been idle for long enough.
// A failure to start is reported to the process that spawned this one.
func (p Process) Serve(ctx context.Context, open func() (Service, error)) error {
	var report *os.File
	if os.Getenv(reportVariable) != "" {
		syscall.CloseOnExec(3)
		report = os.NewFile(3, "report")
	}
	disinherit(report != nil)
	started := func(err error) error {
		if report != nil {
			if err != nil && !errors.Is(err, ErrAlreadyRunning) {
				_, _ = report.WriteString(err.Error()) // the reader may have given up
			}
			report.Close()
		}
		return err
	}

	lock, err := p.lock()
	if err != nil {
		return started(err)
	}
	defer lock.Close()
	publishAttrs(lock)
	service, err := open()
	if err != nil {
		return started(err)
	}
	if service.Close != nil {
		defer service.Close()
	}
	listener, err := Listen(p.file(".sock"))
	if err := started(err); err != nil {
		return err
	}
	service.serve(ctx, listener, p.Version)
	return nil
}

func (p Process) lock() (*os.File, error) {
	lock, err := os.OpenFile(p.file(".lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	// It may be taken only by someone who looks whether it is.
	if err := lockAlone(lock, func() error {
		if isHeld(lock) {
			return ErrAlreadyRunning
		}
		return nil
	}); err != nil {
		lock.Close()
		if errors.Is(err, ErrAlreadyRunning) {
			return nil, fmt.Errorf("the %s is %w", p.Name, err)
		}
		return nil, fmt.Errorf("cannot lock %s: %w", lock.Name(), err)
	}
	return lock, nil
}

func (s Service) serve(ctx context.Context, listener net.Listener, version string) {
	var door door
	ctx, cancel := context.WithCancel(ctx)
	handler, crowded := s.withCommonRoutes(version, cancel), Crowded.Wait()
	server := &http.Server{
		ReadHeaderTimeout: time.Minute,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !door.enter() {
				panic(http.ErrAbortHandler) // the client asks a successor
			}
			defer s.Changed.Fire()
			defer door.exit()
			handler.ServeHTTP(w, r)
		}),
	}
	go func() {
		defer cancel()
		_ = server.Serve(sparingListener{listener}) // it returns when the server is shut down
	}()
	go func() {
		select {
		case <-crowded:
			server.SetKeepAlivesEnabled(false)
		case <-ctx.Done():
		}
	}()
	go freeMemoryWhenIdle(ctx, s.Changed)

	// A process that was just spawned waits for its first request however short its linger.
	for linger := max(s.Linger, 5*time.Second); ctx.Err() == nil; linger = s.Linger {
		changed := s.Changed.Wait()
		var idle <-chan time.Time
		if s.Linger >= 0 && door.empty() && !s.Busy() {
			idle = time.After(linger)
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-idle:
			if door.shutUnless(s.Busy) {
				cancel()
			}
		}
	}
	grace, stop := context.WithTimeout(context.Background(), time.Second)
	defer stop()
	if server.Shutdown(grace) != nil {
		server.Close()
	}
}

// Problem is an error on the wire, in the shape of RFC 9457.
type Problem struct {
	Type   string `json:"type,omitempty"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	// Errors holds the single errors, in a shape that Type decides.
	Errors json.RawMessage `json:"errors,omitempty"`
}

func (p *Problem) Error() string { return p.Detail }

// MaxBody bounds a request: the largest stack that the loader lets through fits.
const MaxBody = 256 << 20

// Handle adapts a function from a JSON body to a JSON result.
func Handle[In, Out any](handle func(r *http.Request, in In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		if r.ContentLength != 0 {
			if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, MaxBody)).Decode(&in); err != nil {
				Fail(w, r, &Problem{Status: http.StatusBadRequest, Detail: "cannot read the request: " + err.Error()})
				return
			}
		}
		out, err := handle(r, in)
		if err != nil {
			Fail(w, r, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(out) // a client that left needs no answer
	}
}

// None is the body of a request or answer that has none.
type None struct{}

// Fail answers with err as a Problem.
func Fail(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() != nil {
		// This process is leaving. A broken connection makes the client ask its successor.
		panic(http.ErrAbortHandler)
	}
	problem := &Problem{Status: http.StatusInternalServerError, Detail: err.Error()}
	errors.As(err, &problem)
	problem.Title = http.StatusText(problem.Status)
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(problem.Status)
	_ = json.NewEncoder(w).Encode(problem) // a client that left needs no answer
}
