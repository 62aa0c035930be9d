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
	finder   finder
	budget   descriptorBudget
	changed  background.Signal

	mu        sync.Mutex
	instances map[string]*instance
	// published holds the last report of each instance, so that listing never waits for one that is busy.
	published map[string]Record
	// watchers holds, for each one, the reports that it has not been sent yet.
	watchers map[*map[string]Record]bool
}

func open(dir string) (*supervisor, error) {
	if err := errors.Join(proc.AdoptOrphans(), os.MkdirAll(recordsDir(dir), 0o700)); err != nil {
		return nil, err
	}
	s := &supervisor{
		dir: dir, boot: proc.BootID(), children: newReaper(),
		instances: map[string]*instance{}, published: map[string]Record{}, watchers: map[*map[string]Record]bool{},
	}
	records, unwanted, err := readRecords(dir)
	if err != nil {
		return nil, err
	}
	var recovering sync.WaitGroup
	for _, record := range records {
		if record.Attached && record.fromBefore(s.boot) { // its command went down with the machine
			unwanted = append(unwanted, recordPath(dir, record.ID))
		} else {
			recovering.Go(s.add(record).recover)
		}
	}
	recovering.Wait()
	for _, path := range unwanted {
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// add registers an instance, or returns the one that has its id.
func (s *supervisor) add(record Record) *instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.instances[record.ID] == nil {
		s.instances[record.ID] = &instance{supervisor: s, record: record, log: logfile.NewWriter(LogDir(s.dir, record.ID), record.Log)}
	}
	return s.instances[record.ID]
}

func (s *supervisor) find(id string) *instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.instances[id]
}

func (s *supervisor) create(spec Spec, inheritance Inheritance) (Record, error) {
	for _, id := range inheritance.Like {
		if env := s.inheritedBy(id); env != nil {
			inheritance.Env = env
			break
		}
	}
	record := Record{Spec: spec, Phase: stack.PhaseCreated, CreatedAt: time.Now()}
	if spec.Attached { // which runs without being started here
		record.Boot = s.boot
	}
	i := s.add(record)
	i.mu.Lock()
	defer i.mu.Unlock()
	i.inherit(inheritance)
	if err := i.store(); err != nil {
		return Record{}, err
	}
	s.publish(i.record)
	return i.record, nil
}

func (s *supervisor) inheritedBy(id string) proc.Env {
	i := s.find(id)
	if i == nil {
		return nil
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.inherited
}

func (s *supervisor) remove(ctx context.Context, id string) error {
	i := s.find(id)
	if i == nil {
		return nil
	}
	if err := i.stop(ctx, new(time.Duration)); err != nil {
		return err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if err := background.RetryCrowded(func() error { return os.RemoveAll(LogDir(s.dir, id)) }); err != nil {
		return err
	}
	if err := os.Remove(recordPath(s.dir, id)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	i.record.Version++
	i.record.Removed = true
	s.publish(i.record)
	return nil
}

func (s *supervisor) publish(record Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.published[record.ID] = record
	if record.Removed {
		delete(s.published, record.ID)
		delete(s.instances, record.ID)
	}
	for unsent := range s.watchers {
		(*unsent)[record.ID] = record
	}
	s.changed.Fire()
}

func (s *supervisor) list() []Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.published))
}

func (s *supervisor) busy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.published {
		if r.unfinished() && !r.Lost {
			return true
		}
	}
	return !s.children.idle()
}

func (s *supervisor) watch(ctx context.Context, send func([]Record) error) error {
	s.mu.Lock()
	unsent := maps.Clone(s.published)
	s.watchers[&unsent] = true
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.watchers, &unsent)
	}()
	for {
		changed := s.changed.Wait()
		s.mu.Lock()
		records := slices.Collect(maps.Values(unsent))
		clear(unsent)
		s.mu.Unlock()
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

func (s *supervisor) finishRun() {
	if s.children.finished(); s.children.idle() {
		s.endUnclaimed()
	}
}

// endUnclaimed kills, once no instance runs, the descendants that hid from all of them by leaving their
// parent, their group and their environment. They are still this supervisor's, since it adopts orphans.
func (s *supervisor) endUnclaimed() {
	self := os.Getpid()
	err := s.finder.kill(func(p proc.Process, marker string) bool {
		return p.Parent == self && marker != unowned && s.children.idle()
	})
	if err != nil {
		slog.Error("cannot end the remaining processes", "error", err)
	}
}
