package gateway

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// An engine gives a container any free address at each start. The daemon keeps the routes in step with that. While it
// does not, the gateway asks the engine itself, or a name could lead to whichever container has the address now.

// locatedFor is how long the engine's answer holds. No container starts and listens in less.
const locatedFor = 50 * time.Millisecond

// Container says whose address a backend is.
type Container struct {
	// Engine means something only to the Locator.
	Engine string `json:"engine"`
	ID     string `json:"id"`
	// Port is the container's own. It is reached on Network, or with none where the engine publishes it.
	Port    int    `json:"port"`
	Network string `json:"network,omitempty"`
	// Unwatched is set while the daemon lives but has lost the engine's events, as when the engine restarts.
	Unwatched bool `json:"unwatched,omitempty"`
}

// Locator returns the host:port at which a container is reached now.
type Locator func(context.Context, Container) (string, error)

// ErrNoEngine is a Locator's error when the engine does not run. It then starts no container, so addresses hold.
var ErrNoEngine = errors.New("the engine does not run")

// supervision tells a stack's backends whether they can trust their addresses.
type supervision struct {
	locate Locator
	// watchers counts the daemons that follow the stack.
	watchers atomic.Int32
}

// location is where a container was last found.
type location struct {
	Container
	*supervision

	mu    sync.Mutex
	found string
	err   error
	until time.Time
}

// find returns the address to dial in place of the listed one.
func (l *location) find(ctx context.Context, listed string) (string, error) {
	if l == nil || l.watchers.Load() > 0 && !l.Unwatched {
		return listed, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().After(l.until) {
		switch address, err := l.locate(ctx, l.Container); {
		case errors.Is(err, ErrNoEngine):
		case err != nil:
			l.err = err
		default:
			l.found, l.err = address, nil
		}
		l.until = time.Now().Add(locatedFor)
	}
	return l.found, l.err
}
