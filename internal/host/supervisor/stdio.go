package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"tutti/internal/host/terminal"
)

// defaultSize is a terminal's until someone attaches. Many programs cannot draw on one of 0 by 0.
var defaultSize = Size{Rows: 24, Columns: 80}

// stdio is the supervisor's side of a run's standard streams.
type stdio struct {
	// outputs are standard output and standard error, or only the terminal.
	outputs []*os.File
	// input is nil unless the spec has OpenStdin.
	input *os.File
	// device is the run's side of its terminal. While that is open here too, the terminal outlasts a program that closes
	// its streams and later opens /dev/tty.
	device *os.File
	// typing is held for a write to input.
	typing chan struct{}
}

// descriptors is how many the supervisor holds for a run's streams.
func (s Spec) descriptors() int {
	if s.OpenStdin && !s.TTY {
		return 3
	}
	return 2
}

// startWithStdio calls start with the three streams of a new run.
func startWithStdio(spec Spec, size Size, start func(streams []uintptr) error) (_ *stdio, err error) {
	s := &stdio{typing: make(chan struct{}, 1)}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if spec.TTY {
		if err := s.openTerminal(cmp.Or(size, defaultSize)); err != nil {
			return nil, fmt.Errorf("cannot open a terminal for it: %w", err)
		}
		if spec.OpenStdin {
			s.input = s.outputs[0]
		}
		return s, start([]uintptr{s.device.Fd(), s.device.Fd(), s.device.Fd()})
	}

	var stdin *os.File
	if spec.OpenStdin {
		stdin, s.input, err = os.Pipe()
	} else {
		stdin, err = os.Open(os.DevNull)
	}
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	streams := []uintptr{stdin.Fd()}
	for range 2 {
		reader, writer, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		defer writer.Close()
		s.outputs, streams = append(s.outputs, reader), append(streams, writer.Fd())
	}
	return s, start(streams)
}

func (s *stdio) openTerminal(size Size) error {
	blocking, device, err := pty.Open()
	if err != nil {
		return err
	}
	defer blocking.Close()
	s.device = device
	// With flow control, a Ctrl-S from someone who then detaches would hold the program up for good.
	if _, err := terminal.Change(int(device.Fd()), func(settings *unix.Termios) { settings.Iflag &^= unix.IXON }); err != nil {
		return err
	}
	master, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	// Only a file that is non-blocking from the start takes deadlines, and no thread.
	err = unix.SetNonblock(master, true)
	s.outputs = []*os.File{os.NewFile(uintptr(master), "terminal")}
	return errors.Join(err, s.resize(size))
}

func (s *stdio) resize(size Size) error {
	raw, err := s.outputs[0].SyscallConn()
	if err != nil {
		return err
	}
	return cmp.Or(raw.Control(func(fd uintptr) {
		err = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
	}), err)
}

// write returns when the run has room for data, or ctx ends. Input for a run that has ended, or has closed its own end,
// is dropped.
func (s *stdio) write(ctx context.Context, data []byte) error {
	select {
	case s.typing <- struct{}{}:
		defer func() { <-s.typing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	_ = s.input.SetWriteDeadline(time.Time{}) // this fails, as the write does, once the input is closed
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		_ = s.input.SetWriteDeadline(time.Now()) // as above
	})
	_, _ = s.input.Write(data)
	if !stop() {
		<-interrupted
	}
	return ctx.Err()
}

// letEnd lets the output end once the run's own processes have closed it.
func (s *stdio) letEnd() {
	if s.device != nil {
		s.device.Close()
	}
}

// close hangs up a terminal, so it comes only after the run.
func (s *stdio) close() {
	for _, file := range append([]*os.File{s.input, s.device}, s.outputs...) {
		if file != nil {
			file.Close()
		}
	}
}

// input passes data to the present run.
func (i *instance) input(ctx context.Context, data []byte) error {
	i.mu.Lock()
	run := i.run
	i.mu.Unlock()
	if run == nil || run.stdio.input == nil {
		return nil
	}
	return run.stdio.write(ctx, data)
}

// resize holds for later runs too.
func (i *instance) resize(size Size) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.size = size; i.run != nil && i.record.TTY {
		_ = i.run.stdio.resize(size) // it may have just ended
	}
}
