package gateway

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"tutti/internal/host/background"
)

const (
	holdLimit = 10 * time.Second
	// mostHeld bounds the callers that wait on one route.
	mostHeld = 1024
	// Nothing tells when a port that refused listens again, so a held caller asks, less and less often.
	firstRedial   = 5 * time.Millisecond
	longestRedial = 200 * time.Millisecond
)

var errNoBackend = errors.New("no replica is ready")

// unavailable reports whether err means that no backend has taken the request or connection.
func unavailable(err error) bool {
	return errors.Is(err, errNoBackend) || errors.Is(err, errUnreachable)
}

// balancer gives each caller the next backend that will have it.
type balancer struct {
	supervision *supervision
	backends    atomic.Pointer[[]*backend]
	longerHold  atomic.Int64
	changed     background.Signal
	turn        atomic.Uint64
	held        atomic.Int64
}

// replace lists a route's backends, and returns those that it dropped. Calls must not overlap.
func (b *balancer) replace(spec Route) []*backend {
	former := map[string]*backend{}
	if listed := b.backends.Load(); listed != nil {
		for _, backend := range *listed {
			former[backend.address] = backend
		}
	}
	var listed []*backend
	for _, address := range slices.Compact(slices.Sorted(slices.Values(spec.Backends))) {
		backend := former[address]
		if backend == nil {
			backend = newBackend(address)
		}
		var where *location
		if container, ok := spec.Containers[address]; ok {
			where = &location{Container: container, supervision: b.supervision, found: address}
		}
		backend.location.Store(where)
		delete(former, address)
		listed = append(listed, backend)
	}
	b.backends.Store(&listed)
	b.longerHold.Store(int64(spec.Hold))
	for _, backend := range former {
		backend.drop()
	}
	b.changed.Fire()
	return slices.Collect(maps.Values(former))
}

// tryEach calls attempt on one backend after another for as long as it returns errUnreachable. If it succeeds,
// the caller must release the backend.
func (b *balancer) tryEach(attempt func(*backend) error) (*backend, error) {
	for {
		listed, err := b.backends.Load(), errNoBackend
		first := b.turn.Add(1)
		for i := range *listed {
			backend := (*listed)[(first+uint64(i))%uint64(len(*listed))]
			if !backend.acquire() {
				continue
			}
			if err = attempt(backend); err == nil {
				// The turns of those that refused are used up, or their neighbour would get them all.
				b.turn.Add(uint64(i))
				return backend, nil
			}
			backend.release()
			if !errors.Is(err, errUnreachable) {
				return nil, err
			}
		}
		if b.backends.Load() == listed {
			return nil, err
		}
	}
}

// hold repeats tryEach until a backend is available, ctx ends or the limit has passed.
func (b *balancer) hold(ctx context.Context, attempt func(*backend) error) (*backend, error) {
	defer b.held.Add(-1)
	if b.held.Add(1) > mostHeld {
		return nil, fmt.Errorf("%w, and %d callers already wait for one", errNoBackend, mostHeld)
	}
	began := time.Now()
	for pause := firstRedial; ; pause = min(2*pause, longestRedial) {
		changed := b.changed.Wait()
		backend, err := b.tryEach(attempt)
		if !unavailable(err) {
			return backend, err
		}
		limit := max(holdLimit, time.Duration(b.longerHold.Load()))
		wait := limit - time.Since(began)
		if wait <= 0 {
			return nil, fmt.Errorf("%w after %s", err, limit)
		}
		if errors.Is(err, errUnreachable) {
			wait = min(wait, pause)
		}
		select {
		case <-changed:
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
