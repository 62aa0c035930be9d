package proc

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"
)

// tick is the unit of the times in /proc, which Linux fixes whatever its own clock rate.
const tick = 10 * time.Millisecond

// Load is how much of a processor some processes take.
type Load struct {
	// CPU is their time so far, with that of the children that they have waited for.
	CPU time.Duration
	// Runnable is set if one runs, or waits for a processor or a disk.
	Runnable bool
	threads  int
}

// ParseLoad reads Linux's /proc/PID/stat. It returns false for a process that has ended.
func ParseLoad(stat string) (load Load, ok bool) {
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) < 18 {
		return load, false
	}
	for _, field := range fields[11:15] {
		ticks, _ := strconv.Atoi(field)
		load.CPU += time.Duration(ticks) * tick
	}
	load.threads, _ = strconv.Atoi(fields[17])
	load.Runnable = fields[0] == "R" || fields[0] == "D"
	return load, fields[0] != "Z" || load.threads > 1
}

// recentTable serves the many instances that start together with one reading of the table.
var recentTable struct {
	sync.Mutex
	at    time.Time
	table []Process
}

func readRecentTable() ([]Process, error) {
	const fresh = 50 * time.Millisecond
	recentTable.Lock()
	defer recentTable.Unlock()
	if time.Since(recentTable.at) > fresh {
		table, err := Table()
		if err != nil {
			return nil, err
		}
		recentTable.at, recentTable.table = time.Now(), table
	}
	return recentTable.table, nil
}

// ErrEnded says that there is no such process any more.
var ErrEnded = errors.New("the process has ended")

// FamilyLoad sums up a process and its descendants.
func FamilyLoad(pid int) (Load, error) {
	table, err := readRecentTable()
	if err != nil {
		return Load{}, err
	}
	var sum Load
	for _, member := range WithDescendants(table, func(p Process) bool { return p.Parent == pid }) {
		load, _ := loadOf(member.PID)
		sum.CPU, sum.Runnable = sum.CPU+load.CPU, sum.Runnable || load.Runnable
	}
	own, ok := loadOf(pid)
	if !ok {
		return Load{}, ErrEnded
	}
	return Load{CPU: sum.CPU + own.CPU, Runnable: sum.Runnable || own.Runnable}, nil
}
