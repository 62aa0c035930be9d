package process

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/host/proc"
	"tutti/internal/host/supervisor"
	"tutti/internal/stack"
)

// Refresh implements driver.Driver.
func (d *Driver) Refresh(ctx context.Context) error {
	d.refreshing.Lock()
	defer d.refreshing.Unlock()
	d.mu.Lock()
	unseen := maps.Clone(d.versions)
	clear(d.removed)
	d.mu.Unlock()
	if len(unseen) == 0 && !d.supervisor.HasInstances() {
		return nil
	}
	records, err := d.supervisor.List(ctx)
	if err != nil {
		if ctx.Err() == nil {
			err = &stack.UnreachableError{Message: fmt.Sprintf("the supervisor of the host processes cannot be asked: %v", err)}
			d.sink.Unreachable(stack.Process, err)
		}
		return err
	}
	for _, record := range records {
		delete(unseen, record.ID)
		d.report(record)
		d.reviewFolder(record)
	}
	for id := range unseen {
		d.report(supervisor.Record{Spec: supervisor.Spec{ID: id}, Removed: true})
	}
	d.sink.Unreachable(stack.Process, nil)
	return nil
}

func (d *Driver) observe(record supervisor.Record, err error) error {
	if err == nil {
		d.report(record)
	}
	return err
}

// report passes a record on unless a later one has been. Answers and the watch overtake each other.
func (d *Driver) report(record supervisor.Record) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.sink == nil || d.closed || d.removed[record.ID]:
		return
	case record.Removed:
		delete(d.versions, record.ID)
		d.removed[record.ID] = true
		d.sink.Drop(record.ID)
	case record.Version > d.versions[record.ID]:
		d.versions[record.ID] = record.Version
		d.put(record)
		if record.Lost {
			go d.replace(record, supervisor.Inheritance{Env: d.env})
		}
	}
	// The watch keeps the supervisor alive, so it lasts only as long as there are instances.
	if len(d.versions) == 0 {
		d.unwatch()
	} else if d.stopWatching == nil {
		ctx, cancel := context.WithCancel(context.Background())
		d.stopWatching = cancel
		go d.watch(ctx)
	}
}

// reviewFolder passes on again a process that has lost its working folder, of which its supervisor knows nothing.
func (d *Driver) reviewFolder(record supervisor.Record) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.sink != nil && !d.closed && d.versions[record.ID] == record.Version && lostFolder(record) {
		d.put(record)
	}
}

func lostFolder(record supervisor.Record) bool {
	return record.Phase == stack.PhaseRunning && proc.LostFolder(record.Process.PID, record.Dir)
}

func (d *Driver) put(record supervisor.Record) {
	instance := instanceOf(record)
	if instance.Phase == stack.PhaseRunning {
		instance.UpSince = stack.OnOwnClock(instance.UpSince, time.Now())
	}
	if lostFolder(record) {
		_, err := os.Stat(record.Dir)
		instance.Stranded = err == nil
	}
	d.show(record, instance)
}

// show passes an instance on. Whether a run has outlasted stack.SettleTime is asked of the system, since on a busy machine
// the supervisor's word of an exit can come later than that. The caller holds d.mu.
func (d *Driver) show(record supervisor.Record, instance stack.Instance) {
	if instance.Settles() && !record.Attached {
		left := time.Until(instance.UpSince.Add(stack.SettleTime))
		if instance.Unconfirmed = left > 0 || record.Process.Ended(); left > 0 {
			time.AfterFunc(left, func() {
				d.mu.Lock()
				defer d.mu.Unlock()
				if !d.closed && d.versions[record.ID] == record.Version {
					d.show(record, instance)
				}
			})
		}
	}
	d.sink.Put(instance)
}

func (d *Driver) replace(lost supervisor.Record, inheritance supervisor.Inheritance) {
	if err := d.observe(d.supervisor.Run(context.Background(), lost.ID, inheritance)); err != nil {
		slog.Error("cannot replace a process whose supervisor was lost", "instance", lost.Name, "error", err)
	}
}

func (d *Driver) watch(ctx context.Context) {
	for pause := time.Duration(0); background.Sleep(ctx, pause) == nil; {
		began := time.Now()
		err := d.supervisor.Watch(ctx, func(records []supervisor.Record) {
			for _, record := range records {
				d.report(record)
			}
		})
		if ctx.Err() != nil {
			return
		}
		d.sink.Unreachable(stack.Process, fmt.Errorf("the supervisor of the host processes was lost: %w", err))
		// A new supervisor may count versions again that its predecessor reported but could not store.
		d.mu.Lock()
		for id := range d.versions {
			d.versions[id] = 0
		}
		d.mu.Unlock()
		if pause = min(2*pause+10*time.Millisecond, 30*time.Second); d.Refresh(ctx) == nil && time.Since(began) > time.Second {
			pause = 0
		}
	}
}

func (d *Driver) unwatch() {
	if d.stopWatching != nil {
		d.stopWatching()
		d.stopWatching = nil
	}
}

// Close implements driver.Driver.
func (d *Driver) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	d.unwatch()
	d.supervisor.Close()
}
