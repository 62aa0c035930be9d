package supervisor

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/host/logfile"
	"tutti/internal/host/proc"
	"tutti/internal/stack"
)

type supervisor struct {
	dir      string
	boot     string
	children *reaper
	census   census
	room     room
	changed  background.Signal

	mu        sync.Mutex
	instances map[string]*instance
	// published holds the last report of each instance, so that listing never waits for one that is busy.
	published map[string]Record
	live      int
	// watchers holds, for each one, the reports that it has not been sent yet.
	watchers map[*map[string]Record]bool
}

func open(dir string) (*supervisor, error) {
	if err := errors.Join(proc.AdoptOrphans(), os.MkdirAll(recordsDir(dir), 0o700)); err != nil {
		return nil, err
	}
	k := &supervisor{
		dir: dir, boot: proc.BootID(), children: newReaper(),
		instances: map[string]*instance{}, published: map[string]Record{}, watchers: map[*map[string]Record]bool{},
	}
	records, unwanted, err := readRecords(dir)
	if err != nil {
		return nil, err
	}
	var recovering sync.WaitGroup
	for _, record := range records {
		if record.Attached && record.fromBefore(k.boot) { // its command went down with the machine
			unwanted = append(unwanted, recordPath(dir, record.ID))
		} else {
			recovering.Go(k.add(record).recover)
		}
	}
	recovering.Wait()
	for _, path := range unwanted {
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	return k, nil
}

// add registers an instance, or returns the one that has its id.
func (k *supervisor) add(record Record) *instance {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.instances[record.ID] == nil {
		k.instances[record.ID] = &instance{supervisor: k, record: record, log: logfile.NewWriter(LogDir(k.dir, record.ID), record.Log)}
	}
	return k.instances[record.ID]
}

func (k *supervisor) find(id string) *instance {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.instances[id]
}

func (k *supervisor) create(spec Spec, inheritance Inheritance) (Record, error) {
	for _, id := range inheritance.Like {
		if env := k.inheritedBy(id); env != nil {
			inheritance.Env = env
			break
		}
	}
	record := Record{Spec: spec, Phase: stack.PhaseCreated, CreatedAt: time.Now()}
	if spec.Attached { // which runs without being started here
		record.Boot = k.boot
	}
	i := k.add(record)
	i.mu.Lock()
	defer i.mu.Unlock()
	i.inherit(inheritance)
	if err := i.store(); err != nil {
		return Record{}, err
	}
	k.publish(i.record)
	return i.record, nil
}

func (k *supervisor) inheritedBy(id string) proc.Env {
	i := k.find(id)
	if i == nil {
		return nil
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.inherited
}

func (k *supervisor) remove(ctx context.Context, id string) error {
	i := k.find(id)
	if i == nil {
		return nil
	}
	if err := i.stop(ctx, new(time.Duration)); err != nil {
		return err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if err := background.RetryCrowded(func() error { return os.RemoveAll(LogDir(k.dir, id)) }); err != nil {
		return err
	}
	if err := os.Remove(recordPath(k.dir, id)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	i.record.Version++
	i.record.Removed = true
	k.publish(i.record)
	return nil
}

func (k *supervisor) publish(record Record) {
	holdsSupervisor := func(r Record) int {
		if r.Phase == stack.PhaseRunning || r.Phase == stack.PhaseRestarting && !r.Lost {
			return 1
		}
		return 0
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.live += holdsSupervisor(record) - holdsSupervisor(k.published[record.ID])
	k.published[record.ID] = record
	if record.Removed {
		delete(k.published, record.ID)
		delete(k.instances, record.ID)
	}
	for unsent := range k.watchers {
		(*unsent)[record.ID] = record
	}
	k.changed.Fire()
}

func (k *supervisor) list() []Record {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Values(k.published))
}

func (k *supervisor) busy() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.live > 0 || !k.children.idle()
}

func (k *supervisor) watch(ctx context.Context, send func([]Record) error) error {
	k.mu.Lock()
	unsent := maps.Clone(k.published)
	k.watchers[&unsent] = true
	k.mu.Unlock()
	defer func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.watchers, &unsent)
	}()
	for {
		changed := k.changed.Wait()
		k.mu.Lock()
		records := slices.Collect(maps.Values(unsent))
		clear(unsent)
		k.mu.Unlock()
		if len(records) > 0 {
			if err := send(records); err != nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (k *supervisor) finishRun() {
	if k.children.finished(); k.children.idle() {
		k.endUnclaimed()
	}
}

// endUnclaimed kills, once no instance runs, the descendants that hid from all of them by leaving their
// parent, their group and their environment. They are still this supervisor's, since it adopts orphans.
func (k *supervisor) endUnclaimed() {
	self := os.Getpid()
	err := k.census.kill(func(p proc.Process, marker string) bool {
		return p.Parent == self && marker != unowned && k.children.idle()
	})
	if err != nil {
		slog.Error("cannot end the remaining processes", "error", err)
	}
}
