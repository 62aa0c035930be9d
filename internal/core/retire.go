package core

import (
	"slices"
	"time"

	"tutti/internal/stack"
)

// idleTime is how long a stack that is down stays open after its last use. Those who have only looked it up in
// passing are done by then.
const idleTime = 2 * time.Second

// usage says who is at work with a controller. The manager's lock guards it.
type usage struct {
	// holders counts the commands and operations, and last is when anyone last took it or let it go.
	holders  int
	last     time.Time
	released chan struct{}
}

// acquire finds the stack that a command means, and keeps it open until release is called.
func (m *Manager) acquire(ref Ref) (c *controller, release func()) {
	c = m.controller(ref)
	return c, m.hold(c)
}

func (m *Manager) hold(c *controller) (release func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	c.use.holders++
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		c.use.holders, c.use.last = c.use.holders-1, time.Now()
		select {
		case c.use.released <- struct{}{}:
		default:
		}
	}
}

// idleWait says when to ask again whether a stack can be retired.
type idleWait struct {
	timer  <-chan time.Time
	others <-chan struct{}
}

// retire puts a controller that is not open in the place of one whose stack is down and unused, just as a new daemon
// would have it. Only the stack's goroutine calls it.
func (m *Manager) retire(c *controller) (_ idleWait, retired bool) {
	s := c.state()
	if !s.header.Down {
		return idleWait{}, false
	}
	others := m.anyChange.Wait()
	if slices.ContainsFunc(m.all(), func(user *controller) bool {
		return slices.ContainsFunc(user.uses(), func(use stack.Use) bool { return use.Stack == s.header.Name })
	}) {
		return idleWait{others: others}, false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch left := idleTime - time.Since(c.use.last); {
	case c.use.holders > 0:
		return idleWait{}, false
	case left > 0:
		return idleWait{timer: time.After(left)}, false
	case s.stored:
		m.controllers[c.id] = newController(m, s.header, true)
	default:
		delete(m.controllers, c.id)
	}
	return idleWait{}, true
}
