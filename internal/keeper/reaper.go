package keeper

import (
	"os"
	"os/signal"
	"sync"
	"syscall"

	"tutti/internal/proc"
)

// reaper starts children and collects every exit, adopted orphans' too, with one goroutine for all of them.
type reaper struct {
	mu    sync.Mutex
	exits map[int]chan<- syscall.WaitStatus
	// runs counts the children whose descendants may still be about.
	runs int
}

func newReaper() *reaper {
	r := &reaper{exits: map[int]chan<- syscall.WaitStatus{}}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGCHLD)
	go func() {
		for range signals {
			r.reap()
		}
	}()
	return r
}

func (r *reaper) reap() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		if exit, ok := r.exits[pid]; ok {
			exit <- status
			delete(r.exits, pid)
		}
	}
}

// spawn starts a program in a session of its own. The caller calls finished when all of it has ended.
func (r *reaper) spawn(path string, argv []string, attributes *syscall.ProcAttr) (proc.Identity, <-chan syscall.WaitStatus, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	attributes.Sys = &syscall.SysProcAttr{Setsid: true}
	pid, err := syscall.ForkExec(path, argv, attributes)
	if err != nil {
		return proc.Identity{}, nil, err
	}
	exit := make(chan syscall.WaitStatus, 1)
	r.exits[pid] = exit
	r.runs++
	// The lock keeps the child from being reaped, so its entry is there even if it has exited.
	child, _ := proc.Find(pid)
	return proc.Identity{PID: pid, Start: child.Start}, exit, nil
}

func (r *reaper) finished() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.runs--
}

func (r *reaper) idle() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.runs == 0
}
