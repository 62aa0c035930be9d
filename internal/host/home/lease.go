package home

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Lease is a lock that a command holds for as long as it lives. The system lets go of it however the command
// ends, and it means the same to a daemon that starts later.
type Lease string

// Lease names one among a stack's files.
func (d Dir) Lease(stack, token string) Lease {
	return Lease(filepath.Join(d.Stack(stack), "lease-"+token))
}

// Take holds the lease until end is called, or the process ends.
func (l Lease) Take() (end func(), err error) {
	if err := os.MkdirAll(filepath.Dir(string(l)), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(string(l), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	end = func() {
		_ = os.Remove(string(l)) // one that stays is not held either
		file.Close()
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX); err != nil {
		end()
		return nil, err
	}
	return end, nil
}

// Held reports whether its holder lives.
func (l Lease) Held() bool { return errors.Is(l.share(unix.LOCK_NB), unix.EWOULDBLOCK) }

// AwaitEnd returns when the holder has gone, and clears up after one that was killed.
func (l Lease) AwaitEnd() {
	if l.share(0) == nil {
		_ = os.Remove(string(l)) // one that stays is not held either
	}
}

func (l Lease) share(flags int) error {
	file, err := os.Open(string(l))
	if err != nil {
		return err
	}
	defer file.Close()
	for {
		if err := unix.Flock(int(file.Fd()), unix.LOCK_SH|flags); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
