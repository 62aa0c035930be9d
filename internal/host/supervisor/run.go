package supervisor

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"tutti/internal/host/logfile"
	"tutti/internal/host/proc"
)

// run is one life of an instance, from its start until all that it started has ended.
type run struct {
	spec   Spec
	finder *finder
	family *family
	exit   <-chan syscall.WaitStatus
	// stops carries the moment at which a stop turns into a kill.
	stops   chan time.Time
	stdio   *stdio
	drained chan struct{}
	ended   chan struct{}
}

func newFamily(spec Spec, leader proc.Identity, ownsGroup bool) *family {
	return &family{leader: leader, marker: spec.marker(), seen: map[proc.Identity]bool{}, ownsGroup: ownsGroup}
}

func (i *instance) spawn() (*run, error) {
	spec, env := i.record.Spec, i.environment()
	if info, err := os.Stat(spec.Dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("its working folder %s does not exist", spec.Dir)
	}
	path, err := env.LookPath(spec.Command[0], spec.Dir)
	if err != nil {
		return nil, err
	}
	var leader child
	streams, err := startWithStdio(spec, i.size, func(streams []uintptr) (err error) {
		leader, err = i.supervisor.children.spawn(path, spec.Command, spec.Dir, env, streams, spec.TTY)
		return err
	})
	if err != nil {
		return nil, err
	}
	r := &run{
		spec: spec, finder: &i.supervisor.finder, family: newFamily(spec, leader.Identity, true), exit: leader.exit, stdio: streams,
		stops: make(chan time.Time, 16), drained: make(chan struct{}), ended: make(chan struct{}),
	}
	var copying sync.WaitGroup
	for n, output := range streams.outputs {
		copying.Go(func() { i.copyOutput(output, n == 1) })
	}
	go func() {
		copying.Wait()
		close(r.drained)
	}()
	return r, nil
}

func (i *instance) copyOutput(pipe *os.File, stderr bool) {
	overtime := 1 << 20 // the most that a pipe holds
	// Most processes say little, so only one that fills the small buffer gets the large one.
	for buffer := make([]byte, 2<<10); ; {
		n, err := pipe.Read(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) && overtime > 0 {
			// On a busy machine the deadline can pass with a crash's last line still in the pipe.
			if n = readAtOnce(pipe, buffer); n > 0 {
				overtime, err = overtime-n, nil
			}
		}
		if n > 0 {
			i.supervisor.budget.write(i.log, stderr, buffer[:n])
			i.writes.Add(1)
			i.output.Fire()
		}
		if err != nil {
			return
		}
		if n == len(buffer) && n < logfile.MaxChunk {
			buffer = make([]byte, logfile.MaxChunk)
		}
	}
}

// readAtOnce takes what a pipe holds, whatever its deadline.
func readAtOnce(pipe *os.File, buffer []byte) (n int) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), buffer) }) // any error means that there is no more
	}
	return max(n, 0)
}

// stop asks for the run to end within grace. A later, shorter grace wins.
func (r *run) stop(grace time.Duration) {
	select {
	case r.stops <- time.Now().Add(grace):
	case <-r.ended:
	}
}

// wait returns the leader's status once the whole family has ended and its output is on disk.
func (r *run) wait() (status syscall.WaitStatus, err error) {
	defer r.stdio.close()
	select {
	case status = <-r.exit:
		r.stdio.letEnd()
		// What the leader leaves behind goes with it, as in a container, after a moment to flush its output.
		select {
		case <-r.drained:
		case <-time.After(50 * time.Millisecond):
		}
		r.family.signal(r.finder, syscall.SIGTERM)
		err = r.end(time.Now().Add(min(r.spec.StopGrace, time.Second)))
	case deadline := <-r.stops:
		r.stdio.letEnd()
		if time.Now().Before(deadline) {
			r.family.signal(r.finder, r.spec.StopSignal)
		}
		if err = r.end(deadline); err == nil {
			status = <-r.exit
		}
	}
	// Something that is out of reach may still hold a pipe open.
	for _, pipe := range r.stdio.outputs {
		_ = pipe.SetReadDeadline(time.Now().Add(200 * time.Millisecond)) // all of them take deadlines
	}
	<-r.drained
	return status, err
}

// end waits for the family to leave by itself, and kills what is left at the deadline. Only a parent is told
// of an exit, so the rest is found by looking.
func (r *run) end(deadline time.Time) error {
	drained := r.drained
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		// A table that cannot be read does not show that they have gone.
		if found, err := r.family.members(r.finder); err == nil && len(found) == 0 {
			return nil
		} else if !time.Now().Before(deadline) {
			r.family.signalGroup(found, err, syscall.SIGKILL)
			return r.finder.kill(r.family.claims)
		}
		select {
		case <-time.After(min(pause, time.Until(deadline))):
		case <-drained:
			drained, pause = nil, time.Millisecond
		case sooner := <-r.stops:
			if sooner.Before(deadline) {
				deadline = sooner
			}
		}
	}
}
