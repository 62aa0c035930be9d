package core

import (
	"sync"
	"time"
)

// deadline is the end of --wait-timeout, or zero. That bounds the wait for readiness, so the time that a rollout
// spends watching instances which are ready puts it off.
type deadline struct {
	mu           sync.Mutex
	end, watched time.Time
}

func (d *deadline) at() time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.end
}

// watchedUntil takes a watch that has just ended. Those that ran side by side count once.
func (d *deadline) watchedUntil(now time.Time, length time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.end.IsZero() {
		d.end, d.watched = d.end.Add(min(length, now.Sub(d.watched))), now
	}
}
