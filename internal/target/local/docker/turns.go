package docker

import (
	"context"
	"time"
)

const (
	// everyone is the weight of a turn that is shared with none.
	everyone = 1 << 30
	// turnTimeout keeps a container that is slow to stop from holding up the others.
	turnTimeout = 2 * time.Second
)

// TakeTurn is for the time from a container's stop to its successor's start. Docker hands out the lowest free address,
// so one that has that time alone mostly gets its own back. A caller that is not in turn goes ahead all the same.
func (d *Driver) TakeTurn(ctx context.Context, alone bool) (end func(), inTurn bool) {
	if d.onPodman() {
		return func() {}, true
	}
	weight := int64(1)
	if alone {
		weight = everyone
	}
	ctx, cancel := context.WithTimeout(ctx, turnTimeout)
	defer cancel()
	if d.turns.Acquire(ctx, weight) != nil {
		return func() {}, false
	}
	return func() { d.turns.Release(weight) }, true
}
