package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"

	"tutti/internal/core/store"
	"tutti/internal/host/home"
	"tutti/internal/text"
)

const elsewhere = "set " + home.Variable + " to another folder"

func hungDisk(dir home.Dir) verdict {
	return verdict{Problem, "the disk of " + string(dir), "mount it again, or " + elsewhere}
}

func folderCheck(dir home.Dir) check {
	return check{State, "folder", func(context.Context) []verdict { return examineFolder(string(dir)) }, hungDisk(dir)}
}

func examineFolder(dir string) []verdict {
	// One that is not there yet is made in the nearest that is.
	nearest := dir
	info, err := os.Stat(nearest)
	for ; errors.Is(err, fs.ErrNotExist) && nearest != "/"; info, err = os.Stat(nearest) {
		nearest = filepath.Dir(nearest)
	}
	if err == nil && !info.IsDir() {
		err = syscall.ENOTDIR
	}
	var disk unix.Statfs_t
	if err == nil {
		err = errors.Join(unix.Access(nearest, unix.W_OK|unix.X_OK), unix.Statfs(nearest, &disk))
	}
	if err != nil {
		return []verdict{{Problem, fmt.Sprintf("cannot write to %s: %v", nearest, err), "make it a folder that you can write to, or " + elsewhere}}
	}

	var verdicts []verdict
	switch owner := int(info.Sys().(*syscall.Stat_t).Uid); {
	case nearest != dir:
	case owner != os.Geteuid() || info.Mode()&fs.ModeSticky != 0:
		verdicts = append(verdicts, verdict{Problem, dir + " is shared or belongs to another user", "make it your own with chown, or " + elsewhere})
	case info.Mode().Perm()&0o077 != 0:
		verdicts = append(verdicts, verdict{Warning, dir + " is open to other users, and holds passwords", "run chmod 700 on it"})
	}
	free := disk.Bavail * uint64(disk.Bsize)
	room := units.BytesSize(float64(free)) + " free"
	switch {
	case free < 1<<20:
		verdicts = append(verdicts, verdict{Problem, "the disk that holds " + dir + " is full, with " + room, "free some space, or " + elsewhere})
	case free < 100<<20:
		verdicts = append(verdicts, verdict{Warning, "the disk that holds " + dir + " has only " + room, "free some space, or " + elsewhere})
	}
	if verdicts != nil {
		return verdicts
	} else if nearest != dir {
		return fine("%s is made by the first command that needs it; %s", dir, room)
	}
	return fine("%s, with %s", dir, room)
}

// databaseCheck also hands over what it holds, if that can be read.
func databaseCheck(dir home.Dir, contents chan<- store.Inspection) check {
	return check{State, "database", func(context.Context) []verdict {
		path := dir.Database()
		if err := unix.Access(path, unix.R_OK|unix.W_OK); errors.Is(err, syscall.ENOTDIR) {
			return nil // the folder's check says so
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return []verdict{{Problem, fmt.Sprintf("cannot use %s: %v", path, err), "make it yours to read and write, with chown and chmod"}}
		}
		switch found, err := store.Inspect(dir); {
		case errors.Is(err, store.ErrChanging):
			return []verdict{{Note, path + " was not checked: " + err.Error(), "run `tutti doctor` again when the operation has ended"}}
		case err != nil:
			return []verdict{{Problem, fmt.Sprintf("cannot check %s: %v", path, err), "see that TMPDIR has room for a copy of it; if so, move it aside and run `tutti up` in each project"}}
		case found.Newer:
			return []verdict{{Problem, path + " was written by a newer tutti", "upgrade tutti, or " + elsewhere}}
		case found.Damage != "":
			return []verdict{{Problem, path + " is damaged: " + text.OneLine(found.Damage),
				"run `tutti daemon start`, which sets it aside, and then `tutti up` in each project"}}
		default:
			contents <- found
			return fine("sound, with %s", text.Count(len(found.Stacks), "stack"))
		}
	}, hungDisk(dir)}
}
