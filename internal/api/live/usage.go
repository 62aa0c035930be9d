package live

import (
	"context"
	"slices"
	"sync"
	"time"

	"tutti/internal/core"
	"tutti/internal/host/background"
)

// Usage is a part of a stack's record.
type Usage struct {
	Samples []Sample `json:"samples"`
	// Problem says why nothing can be measured.
	Problem string `json:"problem,omitempty"`
}

// Sample is what a stack's running instances used at one time.
type Sample struct {
	At        time.Time `json:"at"`
	Instances []Reading `json:"instances"`
}

// Reading is one instance of a Sample.
type Reading struct {
	Service    string  `json:"service"`
	Name       string  `json:"name"`
	CPUPercent float64 `json:"cpu_percent" doc:"100 is one core."`
	Memory     uint64  `json:"memory_bytes"`
}

const (
	window   = 5 * time.Minute
	interval = 2 * time.Second
	slowest  = 10 * time.Second
	// restFactor stretches the interval where measuring is slow, so that it stays a small part of the machine's work.
	restFactor = 25
)

// Recorder measures all stacks while anyone holds it, so that a stack has a past when someone turns to it.
type Recorder struct {
	*Demand
	core     *core.Manager
	recorded background.Signal

	mu     sync.Mutex
	stacks map[string]Usage
}

// NewRecorder measures nothing yet.
func NewRecorder(lifetime context.Context, e *core.Manager) *Recorder {
	r := &Recorder{core: e, stacks: map[string]Usage{}}
	r.Demand = NewDemand(lifetime, time.Minute, r.record)
	return r
}

// record gives each stack a goroutine, so that an engine that hangs leaves the others' records whole.
func (r *Recorder) record(ctx context.Context, _ func()) {
	var measuring sync.WaitGroup
	var busy sync.Map
	defer measuring.Wait()
	for ctx.Err() == nil {
		for _, ref := range r.core.Present(nil) {
			if _, running := busy.LoadOrStore(ref.ID, true); !running {
				measuring.Go(func() {
					defer busy.Delete(ref.ID)
					r.recordStack(ctx, ref)
				})
			}
		}
		_ = background.Sleep(ctx, interval/2) // the loop sees the end
	}
}

func (r *Recorder) recordStack(ctx context.Context, ref core.Ref) {
	defer r.change(ref.ID, func(u *Usage) { *u = Usage{} })
	var previous core.Stats
	for first, failures := true, 0; ctx.Err() == nil; first = false {
		if !slices.ContainsFunc(r.core.Present(nil), func(present core.Ref) bool { return present.ID == ref.ID }) {
			return
		}
		began := time.Now()
		stats, err := r.core.Measure(ctx, ref, previous)
		rest := min(max(interval, restFactor*time.Since(began)), slowest)
		if previous, failures = stats, failures+1; err == nil {
			failures = 0
		}
		switch {
		case first || failures == 1: // processor use takes two measurements, and one fails whenever an instance goes
			rest /= 4
		case err != nil:
			r.change(ref.ID, func(u *Usage) { u.Problem = err.Error() })
		default:
			r.add(ref.ID, began, stats)
		}
		_ = background.Sleep(ctx, rest) // the loop sees the end
	}
}

func (r *Recorder) add(id string, at time.Time, stats core.Stats) {
	sample := Sample{At: at, Instances: []Reading{}}
	for _, row := range stats.Instances {
		sample.Instances = append(sample.Instances, Reading{row.Service, row.Name, row.CPUPercent, row.Memory})
	}
	r.change(id, func(u *Usage) {
		*u = Usage{Samples: append(since(u.Samples, at.Add(-window)), sample)}
	})
}

func since(samples []Sample, moment time.Time) []Sample {
	for len(samples) > 0 && !samples[0].At.After(moment) {
		samples = samples[1:]
	}
	return samples
}

func (r *Recorder) change(id string, change func(*Usage)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	usage := r.stacks[id]
	change(&usage)
	r.stacks[id] = usage
	r.recorded.Fire()
}

// Follow sends what is recorded of a stack, and then each new sample.
func (r *Recorder) Follow(ctx context.Context, id string, send func(Usage) error) error {
	_, release := r.Hold()
	defer release()
	var sent time.Time
	for first, problem := true, ""; ; first = false {
		recorded := r.recorded.Wait()
		r.mu.Lock()
		usage := r.stacks[id]
		r.mu.Unlock()
		if usage.Samples = append([]Sample{}, since(usage.Samples, sent)...); len(usage.Samples) > 0 {
			sent = usage.Samples[len(usage.Samples)-1].At
		}
		if first || len(usage.Samples) > 0 || usage.Problem != problem {
			if err := send(usage); err != nil {
				return err
			}
		}
		problem = usage.Problem
		select {
		case <-recorded:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
