package background

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// A process that has handed its work to a successor may stay to finish what it had begun. It then has no lock, and
// listens on a socket that is named after it, by which nobody takes it for a rival or an orphan.

const retiredPrefix = "retired-"

// Retired is how the process with an id is reached once it has retired.
func (p Process) Retired(pid int) Process {
	return Process{Dir: p.Dir, Name: "retired " + p.Name, File: retiredPrefix + strconv.Itoa(pid)}
}

// Socket is the path of its socket.
func (p Process) Socket() string { return p.file(".sock") }

// Predecessors lists the retired processes of its folder. One that was killed stays listed while its socket is there.
func (p Process) Predecessors() (retired []Process) {
	entries, _ := os.ReadDir(p.Dir) // a folder that is missing has none
	for _, entry := range entries {
		if number, found := strings.CutPrefix(strings.TrimSuffix(entry.Name(), ".sock"), retiredPrefix); found {
			if pid, err := strconv.Atoi(number); err == nil {
				retired = append(retired, p.Retired(pid))
			}
		}
	}
	return retired
}

func hasRetired(pid int, dir string) bool {
	_, err := os.Stat(Process{Dir: dir}.Retired(pid).Socket())
	return filepath.IsAbs(dir) && err == nil
}
