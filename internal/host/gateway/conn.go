package gateway

import (
	"bufio"
	"io"
	"syscall"
	"time"
)

// longAgo is a deadline that interrupts a read or write.
var longAgo = time.Unix(1, 0)

// duplex is a stream whose directions end separately.
type duplex interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// withEarlyBytes begins with what was read past the end of an HTTP head.
type withEarlyBytes struct {
	duplex
	early *bufio.Reader
}

func (s withEarlyBytes) Read(p []byte) (int, error) {
	if s.early.Buffered() > 0 {
		return s.early.Read(p)
	}
	return s.duplex.Read(p)
}

// peek returns what a read of one byte would, without waiting and without taking it.
func peek(fd uintptr) (int, error) {
	n, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
	return n, err
}
