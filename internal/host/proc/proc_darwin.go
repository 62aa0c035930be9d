package proc

import (
	"errors"
	"os/exec"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const zombie = 5 // SZOMB in sys/proc.h

func fromKernel(info *unix.KinfoProc) Process {
	start := info.Proc.P_starttime
	return Process{
		Identity: Identity{PID: int(info.Proc.P_pid), Start: uint64(start.Sec)*1e6 + uint64(start.Usec)},
		Parent:   int(info.Eproc.Ppid),
		Group:    int(info.Eproc.Pgid),
		Name:     unix.ByteSliceToString(info.Proc.P_comm[:]),
		Zombie:   info.Proc.P_stat == zombie,
	}
}

// Find reads one process.
func Find(pid int) (Process, error) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return Process{}, err
	}
	return fromKernel(info), nil
}

// Table lists the running processes.
func Table() ([]Process, error) {
	infos, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	var table []Process
	for i := range infos {
		if p := fromKernel(&infos[i]); !p.Zombie {
			table = append(table, p)
		}
	}
	return table, err
}

// environ returns the arguments too, which come first and end in the same way.
func environ(pid int) []byte {
	data, _ := unix.SysctlRaw("kern.procargs2", pid)
	return data
}

// Args returns a process's command line.
func Args(pid int) []string {
	// The block holds the count of arguments, the program's path, padding, and then the arguments.
	data := environ(pid)
	if len(data) < 4 {
		return nil
	}
	words := strings.FieldsFunc(string(data[4:]), func(r rune) bool { return r == 0 })
	return words[min(1, len(words)):min(1+int(data[0]), len(words))]
}

// LostFolder is always false: macOS does not tell without cgo.
func LostFolder(int, string) bool { return false }

// BootID changes when the machine restarts.
func BootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}

// AdoptOrphans does nothing: macOS hands orphans to launchd.
func AdoptOrphans() error { return nil }

// InContainer is always false: on macOS containers run in a virtual machine.
func InContainer(int, string) bool { return false }

// Listeners is not available on macOS.
func Listeners(int) ([]Listener, error) { return nil, errors.ErrUnsupported }

// PortHolder finds the process that listens on a TCP port.
func PortHolder(port, _ int) (Process, bool) {
	out, _ := exec.Command("/usr/sbin/lsof", "-t", "-n", "-sTCP:LISTEN", "-iTCP:"+strconv.Itoa(port)).Output()
	first, _, _ := strings.Cut(string(out), "\n")
	pid, err := strconv.Atoi(first)
	if err != nil {
		return Process{}, false
	}
	p, err := Find(pid)
	return p, err == nil
}
