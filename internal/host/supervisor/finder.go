package supervisor

import (
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/host/proc"
)

// finder finds the processes that belong to an instance. Callers that ask together share one reading of the
// process table, so stopping a thousand instances does not read it a thousand times.
type finder struct {
	mu      sync.Mutex
	takenAt time.Time
	table   []proc.Process
	markers map[proc.Identity]string
}

// claim reports whether a process, which carries marker, is one of those that are looked for.
type claim func(p proc.Process, marker string) bool

// find returns the claimed processes and their descendants, as they are now.
func (f *finder) find(claims claim) ([]proc.Process, error) {
	asked := time.Now()
	f.mu.Lock()
	if !f.takenAt.After(asked) {
		if err := background.RetryCrowded(f.take); err != nil {
			f.mu.Unlock()
			return nil, err
		}
	}
	table, markers := f.table, f.markers
	f.mu.Unlock()
	return proc.WithDescendants(table, func(p proc.Process) bool { return claims(p, markers[p.Identity]) }), nil
}

func (f *finder) take() error {
	began := time.Now()
	table, err := proc.Table()
	if err != nil {
		return err
	}
	markers := make(map[proc.Identity]string, len(table))
	for _, p := range table {
		// A process may gain the marker by an exec, so only its presence is remembered.
		if markers[p.Identity] = f.markers[p.Identity]; markers[p.Identity] == "" {
			markers[p.Identity] = proc.Getenv(p.PID, Marker)
		}
	}
	f.takenAt, f.table, f.markers = began, table, markers
	return nil
}

// kill sends SIGKILL until no claimed process is left.
func (f *finder) kill(claims claim) error {
	const timeout = 10 * time.Second
	for began, pause := time.Now(), time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		found, err := f.find(claims)
		if err != nil || len(found) == 0 {
			return err
		}
		if time.Since(began) > timeout {
			return fmt.Errorf("process %d (%s) cannot be killed", found[0].PID, found[0].Name)
		}
		proc.SignalEach(found, syscall.SIGKILL)
		time.Sleep(pause)
	}
}

// family claims what descends from one run of an instance: by its group, by its marker, or because it was
// seen to before its parent died.
type family struct {
	leader proc.Identity
	marker string
	seen   map[proc.Identity]bool
	// ownsGroup is false where the leader ended unseen, so that its id may since have gone to another group.
	ownsGroup bool
}

func (f *family) claims(p proc.Process, marker string) bool {
	return p.Identity == f.leader || marker == f.marker || f.seen[p.Identity] || f.inGroup(p)
}

func (f *family) members(finder *finder) ([]proc.Process, error) {
	found, err := finder.find(f.claims)
	for _, p := range found {
		f.seen[p.Identity] = true
	}
	return found, err
}

func (f *family) inGroup(p proc.Process) bool { return f.ownsGroup && p.Group == f.leader.PID }

// signal reaches every member once.
func (f *family) signal(finder *finder, signal syscall.Signal) {
	found, err := f.members(finder)
	f.signalGroup(found, err, signal)
	proc.SignalEach(slices.DeleteFunc(found, f.inGroup), signal)
}

// signalGroup also reaches a child that is being forked, and needs no table of processes.
func (f *family) signalGroup(members []proc.Process, unread error, signal syscall.Signal) {
	if f.ownsGroup && unread != nil || slices.ContainsFunc(members, f.inGroup) {
		_ = syscall.Kill(-f.leader.PID, signal) // it may have just ended
	}
}
