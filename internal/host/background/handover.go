package background

import (
	"context"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"tutti/internal/host/proc"
	"tutti/internal/host/proc/attrs"
)

// A background process serves many commands, but has the limits and the priority of the one that started it, and cannot
// raise them again. So each tells what it has, and a command that has more can start one itself.

// disinherit drops what this process can of its starter's settings, so that neither its files nor its children get them.
func disinherit(spawned bool) {
	syscall.Umask(0o022)
	// Children inherit an ignored signal but not a handled one. Go handles all others from the start.
	unwanted := make(chan os.Signal, 1)
	if spawned { // and so has no terminal that could send these
		signal.Notify(unwanted, syscall.SIGHUP, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGCONT)
	} else if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(unwanted, syscall.SIGHUP)
	}
}

func publishAttrs(lock *os.File) {
	if lock.Truncate(0) == nil {
		_, _ = lock.WriteString(proc.OwnAttrs().String()) // a full disk must not keep it from starting
	}
}

// Attrs returns those of the process, if it runs and has told them.
func (p Process) Attrs() (attrs.Set, bool) {
	if !p.Locked() {
		return attrs.Set{}, false
	}
	text, _ := os.ReadFile(p.file(".lock")) // an empty text is no set
	return attrs.Parse(string(text))
}

const (
	holdPath  = "/hold"
	leavePath = "/leave"
)

// withCommonRoutes adds the routes that every process has.
func (s Service) withCommonRoutes(version string, leave func()) http.Handler {
	common := map[string]http.HandlerFunc{
		"GET " + versionPath: Handle(func(*http.Request, None) (string, error) { return version, nil }),
		"GET " + holdPath:    func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"POST " + leavePath: Handle(func(*http.Request, None) (leaves bool, _ error) {
			if leaves = !s.Busy(); leaves {
				leave()
			}
			return leaves, nil
		}),
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handle := common[r.Method+" "+r.URL.Path]; handle != nil {
			handle(w, r)
		} else {
			s.Handler.ServeHTTP(w, r)
		}
	})
}

// Hold keeps the process, if it runs, from leaving until ctx ends.
func (c *Client) Hold(ctx context.Context) {
	_ = c.Call(ctx, http.MethodGet, holdPath, nil, nil) // it has no other end
}

// StartAsChild starts the process from this one. One that runs already gives way, unless it has work.
func (c *Client) StartAsChild(ctx context.Context) error {
	// The daemon would start one as soon as it missed it.
	dir, err := c.openDir()
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := lockAlone(dir, ctx.Err); err != nil {
		return err
	}
	defer c.Close()
	var leaves bool
	if err := c.Call(ctx, http.MethodPost, leavePath, nil, &leaves); !leaves && !Gone(err) {
		return err
	}
	for c.Locked() {
		if err := Sleep(ctx, 2*time.Millisecond); err != nil {
			return err
		}
	}
	return c.spawn()
}
