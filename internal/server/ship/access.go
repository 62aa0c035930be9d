package ship

import (
	"io/fs"
	"os"
	"syscall"
)

// owner is a user and a group.
type owner struct{ uid, gid int }

func self() owner { return owner{os.Geteuid(), os.Getegid()} }

// access is the owner and the mode of an entry on the server.
type access struct {
	owner
	mode fs.FileMode
}

// The rights that a container's user must not lose with a change of owner.
const (
	toRead  fs.FileMode = 0o5
	toWrite fs.FileMode = 0o7
)

// accessFor keeps an entry as open to a container's user as it was on the laptop. Only root can give a file away. So
// where its owner or its group is lost, everyone gets that one's rights, which is safe beneath a private folder. Root in
// a container needs no such help.
func accessFor(e entry, server owner, rights fs.FileMode) access {
	a := access{server, e.Mode &^ fs.ModeType}
	var lost fs.FileMode
	if server.uid == 0 {
		a.owner = owner{e.UID, e.GID}
	}
	if e.UID != a.uid && e.UID != 0 {
		lost |= e.Mode >> 6 & rights
	}
	if e.GID != a.gid {
		lost |= e.Mode >> 3 & rights
	}
	a.mode |= lost<<3 | lost
	// The server's user has to read it again, for the next tree.
	if a.mode |= 0o400; e.Mode.IsDir() {
		a.mode |= 0o100
	}
	return a
}

func (a access) matches(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && a == access{owner{int(stat.Uid), int(stat.Gid)}, info.Mode() &^ fs.ModeType}
}

func (a access) apply(file *os.File) error {
	if a.owner != self() && file.Chown(a.uid, a.gid) != nil { // root of a user namespace has few ids to give
		lost := (a.mode>>6 | a.mode>>3) & toRead
		a.mode |= lost<<3 | lost
	}
	return file.Chmod(a.mode)
}
