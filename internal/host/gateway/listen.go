package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"tutti/internal/host/background"
)

// acceptEach hands on connections until the listener is closed. It outlasts any other error, unless ctx ends.
func acceptEach(ctx context.Context, listener net.Listener, handle func(net.Conn)) {
	for pause := time.Duration(0); ; {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			pause = 0
			handle(conn)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			// Descriptors ran out, most likely, and come back as connections end.
			if pause == 0 {
				errorLog.Printf("cannot accept a connection: %v", err)
			}
			pause = min(2*pause+5*time.Millisecond, time.Second)
			if background.Sleep(ctx, pause) != nil {
				return
			}
		}
	}
}

// socketListener listens on a unix socket that only its user can reach.
type socketListener struct {
	*net.UnixListener
	path string
	file fs.FileInfo
}

// listenOnSocket binds under a short name and then moves into place, so that the path may be of any length,
// never has another mode, and replaces the socket of a gateway that was lost.
func listenOnSocket(path string) (*socketListener, error) {
	if file, err := os.Lstat(path); err == nil && file.Mode().Type() != fs.ModeSocket {
		return nil, fmt.Errorf("%s exists and is not a socket", path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	temporary := filepath.Join(filepath.Dir(path), "."+strconv.Itoa(os.Getpid()))
	listener, err := background.Listen(temporary)
	if err != nil {
		return nil, err
	}
	file, err := os.Lstat(temporary)
	if err = cmp.Or(err, os.Rename(temporary, path)); err != nil {
		return nil, errors.Join(err, listener.Close(), os.Remove(temporary))
	}
	return &socketListener{listener, path, file}, nil
}

// inPlace reports whether the path still leads to this listener.
func (s *socketListener) inPlace() bool {
	file, err := os.Lstat(s.path)
	return err == nil && os.SameFile(file, s.file)
}

func (s *socketListener) Close() error {
	if s.inPlace() {
		removeDeadSocket(s.path)
	}
	return s.UnixListener.Close()
}

func removeDeadSocket(path string) {
	_ = os.Remove(path) // one that stays only refuses connections
}
