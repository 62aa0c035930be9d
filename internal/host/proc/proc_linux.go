package proc

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func path(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// Find reads one process.
func Find(pid int) (Process, error) {
	stat, err := read(pid, "stat")
	if err != nil {
		return Process{}, err
	}
	// The name is in parentheses and may hold any character, so the fields are counted from its end.
	open, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	fields := strings.Fields(string(stat[end+1:]))
	if open < 0 || end < open || len(fields) < 22 {
		return Process{}, fmt.Errorf("cannot read %s", path(pid, "stat"))
	}
	number := func(field int) int {
		n, _ := strconv.Atoi(fields[field-3])
		return n
	}
	return Process{
		Identity: Identity{PID: pid, Start: uint64(number(22))},
		Parent:   number(4),
		Group:    number(5),
		Name:     string(stat[open+1 : end]),
		// A leader that ended before its threads reads as a zombie while the process still holds its files.
		Zombie: fields[0] == "Z" && number(20) <= 1,
	}, nil
}

func pids() (all []int, _ error) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			all = append(all, pid)
		}
	}
	return all, err
}

// Table lists the running processes.
func Table() ([]Process, error) {
	all, err := pids()
	if err != nil {
		return nil, err
	}
	table := make([]Process, 0, len(all))
	for _, pid := range all {
		if p, err := Find(pid); err == nil && !p.Zombie {
			table = append(table, p)
		} else if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) { // any other means that it has ended
			return nil, err
		}
	}
	return table, nil
}

func read(pid int, name string) ([]byte, error) { return os.ReadFile(path(pid, name)) }

func environ(pid int) []byte {
	data, _ := read(pid, "environ")
	return data
}

// Args returns a process's command line.
func Args(pid int) []string {
	data, _ := os.ReadFile(path(pid, "cmdline"))
	return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00")
}

// LostFolder reports whether a process works in a folder that has been deleted from dir.
func LostFolder(pid int, dir string) bool {
	cwd, _ := os.Readlink(path(pid, "cwd")) // one that has ended has none
	was, deleted := strings.CutSuffix(cwd, " (deleted)")
	if !deleted {
		return false
	}
	resolved, err := filepath.EvalSymlinks(dir)
	return was == dir || err == nil && was == resolved
}

// BootID changes when the machine restarts.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// AdoptOrphans makes this process the parent of every descendant that loses its own.
func AdoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// InContainer reports whether pid, as this machine numbers it, belongs to the container with that id.
func InContainer(pid int, id string) bool {
	groups, err := os.ReadFile(path(pid, "cgroup"))
	return err == nil && bytes.Contains(groups, []byte(id))
}

// Listeners lists the listening TCP sockets of the network that pid is in.
func Listeners(pid int) ([]Listener, error) {
	v4, err := os.ReadFile(path(pid, "net/tcp"))
	if err != nil {
		return nil, err
	}
	// Each table takes the kernel milliseconds, however few sockets it shows.
	var v6 []byte
	if counts, _ := os.ReadFile(path(pid, "net/sockstat6")); !bytes.HasPrefix(counts, []byte("TCP6: inuse 0\n")) {
		v6, _ = os.ReadFile(path(pid, "net/tcp6")) // absent where IPv6 is off
	}
	return ParseListeners(string(v4) + string(v6)), nil
}

// listeningInode reads a table a little at a time and no further than it must: the listeners come first, and
// going past them makes the kernel walk its whole table of connections, which takes milliseconds.
func listeningInode(table string, port int) uint32 {
	file, err := os.Open(path(os.Getpid(), table))
	if err != nil {
		return 0
	}
	defer file.Close()
	for lines := bufio.NewReaderSize(file, 16); ; {
		line, err := lines.ReadString('\n')
		if found := ParseListeners(line); len(found) > 0 && found[0].Port == port {
			return found[0].inode
		} else if err != nil {
			return 0
		}
	}
}

// PortHolder finds the process that listens on a TCP port, looking first in the group that likely leads. It cannot
// see into other users' processes.
func PortHolder(port, likely int) (Process, bool) {
	inode := listeningInode("net/tcp", port)
	if inode == 0 {
		inode = listeningInode("net/tcp6", port)
	}
	if inode == 0 {
		return Process{}, false
	}
	holds := func(pid int) bool {
		return slices.Contains(slices.Collect(socketsOf(pid, time.Now().Add(time.Minute))), inode)
	}
	first := func(candidates ...int) (Process, bool) {
		for _, pid := range candidates {
			if holds(pid) {
				p, err := Find(pid)
				return p, err == nil
			}
		}
		return Process{}, false
	}
	// A shell's child comes soon after it, and no one's list of descriptors is cheap.
	var group []int
	for pid := likely; likely != 0 && pid < likely+nearby; pid++ {
		if leader, err := unix.Getpgid(pid); err == nil && leader == likely {
			group = append(group, pid)
		}
	}
	if p, found := first(group...); found {
		return p, true
	}
	all, _ := pids()
	return first(all...)
}

// nearby is how many ids after a process are tried before the whole table is.
const nearby = 256
