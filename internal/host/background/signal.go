package background

import "sync"

// Signal wakes everyone who waits for a change. Take Wait's channel before looking at the state that it
// guards, and no change is missed. The zero value is ready to use.
type Signal struct {
	mu      sync.Mutex
	waiters chan struct{}
}

// Wait returns a channel that the next Fire closes.
func (s *Signal) Wait() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiters == nil {
		s.waiters = make(chan struct{})
	}
	return s.waiters
}

// Fire wakes the waiters.
func (s *Signal) Fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiters != nil {
		close(s.waiters)
		s.waiters = nil
	}
}
