package background

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"tutti/internal/host/proc"
)

// A process whose folder has been deleted runs on, out of everyone's reach. It never makes the folder again by
// itself, since that would undo the deletion. The next daemon finds it by its command line, and recalls it.

// RecallSignal asks a process to take its place again.
const RecallSignal = syscall.SIGUSR1

// How long an orphan has to answer a recall, and then to end.
const (
	recallTimeout = 15 * time.Second
	orphanGrace   = 5 * time.Second
)

// Reclaim is for a daemon that has just taken its lock. It ends any earlier daemon of its folder, and returns
// once every supervisor and gateway beneath that can be reached or has been ended with all that it started.
// It returns those that had lost their folders.
func (p Process) Reclaim(ctx context.Context) ([]Resident, error) {
	earlier, residents, err := p.relatives()
	if err != nil {
		return nil, err
	}
	proc.SignalEach(earlier, syscall.SIGKILL) // one that is only starting has lost the race for the lock anyway
	var orphans []Resident
	var recalls sync.WaitGroup
	for _, r := range residents {
		if r.Orphan() {
			orphans = append(orphans, r)
		}
		recalls.Go(func() { r.recall(ctx, r.claimants) })
	}
	recalls.Wait()
	return orphans, context.Cause(ctx)
}

// residentNames goes by the first argument of a command line.
var residentNames = map[string]string{"keeper": "supervisor", "gateway": "gateway"}

// Resident is a supervisor or a gateway that runs.
type Resident struct {
	Process
	claimants []proc.Process
}

// Stack is the id of its stack. It has none if all stacks share it.
func (r Resident) Stack() (id string, has bool) {
	return filepath.Base(r.Dir), filepath.Base(filepath.Dir(r.Dir)) == "stacks"
}

// Orphan reports whether its folder has been deleted under it. Its log is there from before it starts.
func (r Resident) Orphan() bool {
	_, err := os.Stat(r.file(".log"))
	return errors.Is(err, fs.ErrNotExist) && !r.Locked()
}

// Residents lists the supervisors and gateways of a state folder, from the system's table of processes.
func Residents(dir string) ([]Resident, error) {
	_, residents, err := Process{Dir: dir}.relatives()
	return residents, err
}

// relatives finds the other processes with this one's command line, and the residents beneath its folder.
func (p Process) relatives() (same []proc.Process, residents []Resident, _ error) {
	table, err := proc.Table()
	for _, other := range table {
		if other.Group != other.PID || other.PID == os.Getpid() {
			continue
		}
		switch args := proc.Args(other.PID); {
		case len(args) < 3 || args[0] != "tutti" || !sharesRoot(other.PID) || hasRetired(other.PID, args[2]):
		case slices.Equal(args[1:], p.Args):
			same = append(same, other)
		case len(args) == 3 && strings.HasPrefix(args[2], p.Dir+string(filepath.Separator)) && residentNames[args[1]] != "":
			i := slices.IndexFunc(residents, func(r Resident) bool { return r.File == args[1] && r.Dir == args[2] })
			if i < 0 {
				i, residents = len(residents), append(residents, Resident{Process: Process{Name: residentNames[args[1]], File: args[1], Dir: args[2]}})
			}
			residents[i].claimants = append(residents[i].claimants, other)
		}
	}
	return same, residents, err
}

// sharesRoot is false for a process in a container, to which the same path is another folder.
func sharesRoot(pid int) bool {
	if runtime.GOOS != "linux" {
		return true
	}
	theirs, theirErr := os.Stat("/proc/" + strconv.Itoa(pid) + "/root")
	ours, ourErr := os.Stat("/")
	return theirErr == nil && ourErr == nil && os.SameFile(theirs, ours)
}

func (p Process) recall(ctx context.Context, claimants []proc.Process) {
	// A supervisor's child has its command line until it has run its own program.
	claimants = slices.DeleteFunc(slices.Clone(claimants), func(child proc.Process) bool {
		return slices.ContainsFunc(claimants, func(parent proc.Process) bool { return parent.PID == child.Parent })
	})
	for began, pause := time.Now(), time.Millisecond; time.Since(began) < recallTimeout; pause = min(2*pause, 200*time.Millisecond) {
		_, unheard := os.Stat(p.file(".sock")) // which it makes last
		if claimants = living(claimants); len(claimants) == 0 || len(claimants) == 1 && unheard == nil && p.Locked() {
			return
		}
		if proc.SignalEach(claimants, RecallSignal); Sleep(ctx, pause) != nil {
			return
		}
	}
	slog.Warn("ending a process that has lost its folder, with all that it started", "process", p.Name, "folder", p.Dir)
	endFamilies(ctx, claimants)
}

// endFamilies ends the descendants first, so that none is left without the ancestor by which it is found.
func endFamilies(ctx context.Context, heads []proc.Process) {
	isHead := func(p proc.Process) bool {
		return slices.ContainsFunc(heads, func(head proc.Process) bool { return head.Identity == p.Identity })
	}
	descendants := func() []proc.Process {
		table, _ := proc.Table() // it has just been read
		return slices.DeleteFunc(proc.WithDescendants(table, isHead), isHead)
	}
	// A supervisor that ran on would restart them.
	proc.SignalEach(heads, syscall.SIGSTOP)
	defer proc.SignalEach(heads, syscall.SIGKILL)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		proc.SignalEach(descendants(), signal)
		for began := time.Now(); len(descendants()) > 0 && time.Since(began) < orphanGrace; {
			if Sleep(ctx, 50*time.Millisecond) != nil {
				break
			}
		}
	}
}

func living(processes []proc.Process) []proc.Process {
	return slices.DeleteFunc(slices.Clone(processes), func(p proc.Process) bool { return !p.Alive() })
}
