package background

import "sync"

// door counts the requests in a process, and lets none in once that has decided to leave, since its effect would be
// confirmed and then lost.
type door struct {
	mu              sync.Mutex
	inside, entered int
	shut            bool
}

func (d *door) enter() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.shut {
		d.inside, d.entered = d.inside+1, d.entered+1
	}
	return !d.shut
}

func (d *door) exit() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.inside--
}

func (d *door) empty() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.inside == 0
}

// shutUnless shuts the door if no request is inside, there is no work, and no request came while busy was asked.
func (d *door) shutUnless(busy func() bool) bool {
	d.mu.Lock()
	inside, entered := d.inside, d.entered
	d.mu.Unlock()
	if inside > 0 || busy() {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.shut = d.entered == entered
	return d.shut
}
