package supervisor

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"tutti/internal/host/background"
	"tutti/internal/host/proc"
	"tutti/internal/host/proc/attrs"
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

// child is a program that has been started.
type child struct {
	proc.Identity
	exit <-chan syscall.WaitStatus
}

// spawn starts a program in a session of its own, with the attributes that env carries. With terminal, its input is its
// controlling terminal. The caller calls finished when all of it has ended.
func (r *reaper) spawn(path string, argv []string, dir string, env proc.Env, streams []uintptr, terminal bool) (started child, err error) {
	attributes := &syscall.ProcAttr{Dir: dir, Env: env.WithoutAttrs(), Files: streams, Sys: &syscall.SysProcAttr{Setsid: true, Setctty: terminal}}
	own := proc.OwnAttrs()
	wanted, carried := env.Attrs()
	if !carried {
		wanted = own
	}
	// A umask alone is the common difference, and can be set around the fork: the supervisor's own files are private anyway.
	if own.Umask = wanted.Umask &^ 0o700; own.Equal(wanted) {
		started, err = r.fork(path, argv, attributes, wanted.Umask)
	} else {
		started, err = r.forkWith(wanted, path, argv, attributes)
	}
	if errors.Is(err, syscall.ENOEXEC) || errors.Is(err, syscall.ENOENT) {
		return child{}, fmt.Errorf("cannot run %s: %w; a script needs a first line such as #!/bin/sh that names a program, with no CR at its end", path, err)
	} else if err != nil {
		return child{}, fmt.Errorf("cannot run %s: %w", path, err)
	}
	return started, nil
}

// forkWith returns, as fork does, once the program itself runs.
func (r *reaper) forkWith(wanted attrs.Set, path string, argv []string, attributes *syscall.ProcAttr) (child, error) {
	outcome, report, err := os.Pipe()
	if err != nil {
		return child{}, err
	}
	defer outcome.Close()
	attributes.Files = append(attributes.Files[:attrs.ReportDescriptor:attrs.ReportDescriptor], report.Fd())
	started, err := r.fork(background.Executable(), wanted.Args(path, argv, true), attributes, proc.OwnAttrs().Umask)
	if report.Close(); err != nil {
		return child{}, err
	}
	if failure, _ := io.ReadAll(outcome); len(failure) > 0 {
		<-started.exit
		r.finished()
		return child{}, syscall.Errno(failure[0])
	}
	return started, nil
}

func (r *reaper) fork(path string, argv []string, attributes *syscall.ProcAttr, umask int) (child, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := syscall.Umask(umask)
	pid, err := syscall.ForkExec(path, argv, attributes)
	if syscall.Umask(before); err != nil {
		return child{}, err
	}
	exit := make(chan syscall.WaitStatus, 1)
	r.exits[pid] = exit
	r.runs++
	// The lock keeps the child from being reaped, so its entry is there even if it has exited.
	var found proc.Process
	_ = background.RetryCrowded(func() (err error) { // without its start time, it is still known by its group
		found, err = proc.Find(pid)
		return err
	})
	return child{proc.Identity{PID: pid, Start: found.Start}, exit}, nil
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
