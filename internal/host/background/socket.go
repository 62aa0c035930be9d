package background

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
)

// atSocket calls use with an address for a socket's path that fits the kernel's limit of about 100 bytes.
func atSocket(path string, use func(address string) error) error {
	if len(path) < 100 {
		return use(path)
	}
	if runtime.GOOS != "linux" {
		return fmt.Errorf("%s is too long for a socket; set TUTTI_HOME to a shorter path", path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}

// Listen listens on a socket that only its user can reach, in place of any that a predecessor has left. Closing it
// leaves the path, which may be a successor's by then.
func Listen(path string) (listener *net.UnixListener, err error) {
	_ = os.Remove(path) // if it cannot go, listening says why
	err = atSocket(path, func(address string) error {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: address})
		return err
	})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}
