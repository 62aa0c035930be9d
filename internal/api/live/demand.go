package live

import (
	"context"
	"sync"
	"time"
)

// Demand runs some work for as long as anyone holds it, and a while longer, so that a reload finds it running.
type Demand struct {
	lifetime context.Context
	linger   time.Duration
	work     func(ctx context.Context, ready func())

	mu      sync.Mutex
	holders int
	// released counts the releases, so that only the last one's timer ends the work.
	released int
	current  *run
}

type run struct {
	stop        func()
	ready, done chan struct{}
}

// NewDemand starts nothing yet. work goes on until its context ends, and calls ready once it is of use.
func NewDemand(lifetime context.Context, linger time.Duration, work func(ctx context.Context, ready func())) *Demand {
	return &Demand{lifetime: lifetime, linger: linger, work: work}
}

// Hold starts the work unless it runs.
func (d *Demand) Hold() (ready <-chan struct{}, release func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.holders++; d.current == nil || d.current.stop == nil {
		d.start()
	}
	return d.current.ready, d.release
}

// Restart begins the work anew if it runs, for when what it depends on has changed.
func (d *Demand) Restart() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.current != nil && d.current.stop != nil {
		d.current.stop()
		d.start()
	}
}

func (d *Demand) start() {
	ctx, stop := context.WithCancel(d.lifetime)
	previous, r := d.current, &run{stop, make(chan struct{}), make(chan struct{})}
	d.current = r
	go func() {
		ready := sync.OnceFunc(func() { close(r.ready) })
		defer close(r.done)
		defer ready()
		if previous != nil {
			<-previous.done
		}
		d.work(ctx, ready)
	}()
}

func (d *Demand) release() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.holders, d.released = d.holders-1, d.released+1
	if mine := d.released; d.holders == 0 {
		time.AfterFunc(d.linger, func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			if d.holders == 0 && d.released == mine {
				d.current.stop()
				d.current.stop = nil
			}
		})
	}
}
