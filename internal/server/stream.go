package server

import (
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/yamux"
)

// stream is a connection whose halves close as a socket's do.
type stream struct{ *yamux.Stream }

// CloseWrite is all that the library's Close does.
func (s stream) CloseWrite() error { return s.Stream.Close() }

func (s stream) Close() error {
	_ = s.SetDeadline(time.Unix(1, 0)) // it cannot fail
	return s.Stream.Close()
}

// splice copies both ways until both have ended, and closes both. It reports whether all that far sent has reached near.
func splice(near, far net.Conn) (delivered bool) {
	pass := func(to, from net.Conn) error {
		_, err := io.Copy(to, from)
		if half, ok := to.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite() // one that has gone needs no telling
		}
		return err
	}
	defer near.Close()
	defer far.Close()
	sent := make(chan error, 1)
	go func() { sent <- pass(far, near) }()
	if pass(near, far) != nil {
		return false
	}
	<-sent
	return true
}

// open does not wait for the other side, so a request on a new stream takes one round trip. A failure ends the session.
func (s *session) open(destination ...string) (stream, error) {
	opened, err := s.OpenStream()
	if err == nil {
		_, err = io.WriteString(opened, strings.Join(destination, " ")+"\n")
	}
	if err != nil {
		s.Close()
	}
	return stream{opened}, err
}

// destination reads the line that open has written.
func (s stream) destination() (kind, address string) {
	var line []byte
	for next := make([]byte, 1); ; line = append(line, next[0]) { // a buffer would take more than the line
		if _, err := io.ReadFull(s, next); err != nil || next[0] == '\n' {
			break
		}
	}
	kind, address, _ = strings.Cut(string(line), " ")
	return kind, address
}

// forward joins a caller to a destination on the other side, until either has left.
func (s *session) forward(caller net.Conn, destination ...string) error {
	far, err := s.open(destination...)
	if err != nil {
		return errors.Join(err, caller.Close())
	}
	if !splice(caller, far) {
		if abort, err := s.open(toAbort, strconv.Itoa(int(far.StreamID()))); err == nil {
			abort.Close()
		}
	}
	return nil
}

// join is the other side's part of forward.
func (s *session) join(accepted stream, far net.Conn) {
	id := strconv.Itoa(int(accepted.StreamID()))
	s.behind.Store(id, func() { _ = errors.Join(far.Close(), accepted.Close()) })
	defer s.behind.Delete(id)
	splice(accepted, far)
}

// abort ends a join.
func (s *session) abort(id string) {
	if end, open := s.behind.Load(id); open {
		end.(func())()
	}
}
