package driver

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// portWalk is a place in the range of ports, kept as the length of a file. An append is atomic, so no process
// needs a lock that a suspended one could hold. With no file, a process walks alone.
type portWalk struct{ file *os.File }

// own is held from joining a walk to leaving it. A walk begins anywhere, or it would pass the same remembered ports
// after each reboot.
var own = struct {
	sync.Mutex
	place int64
}{place: rand.Int64N(portCount)}

// cutMargin is how far the walk skips when its file is cut back, since others may have stepped meanwhile.
const cutMargin = 64

func walkPath() string {
	return filepath.Join(os.TempDir(), fmt.Sprintf("tutti-ports-%d", os.Geteuid()))
}

func joinWalk() portWalk {
	own.Lock()
	file, err := os.OpenFile(walkPath(), os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return portWalk{}
	}
	// Anyone can put something under that name.
	var info syscall.Stat_t
	if syscall.Fstat(int(file.Fd()), &info) != nil || info.Mode&syscall.S_IFMT != syscall.S_IFREG || int(info.Uid) != os.Geteuid() || info.Nlink != 1 {
		file.Close()
		return portWalk{}
	}
	if info.Size == 0 {
		_, _ = file.Write(make([]byte, own.place)) // a step fails in the same way
	}
	return portWalk{file}
}

// step returns the next place, from 0 to portCount-1.
func (w portWalk) step() int {
	length, err := w.lengthen()
	if err != nil {
		own.place = (own.place + 1) % portCount
		return int(own.place)
	}
	if length%portCount == 0 {
		_ = w.file.Truncate(cutMargin) // the next round tries again
	}
	return int(length % portCount)
}

func (w portWalk) lengthen() (int64, error) {
	if _, err := w.file.Write([]byte{0}); err != nil {
		return 0, err
	}
	return w.file.Seek(0, io.SeekCurrent)
}

func (w portWalk) leave() {
	w.file.Close()
	own.Unlock()
}
