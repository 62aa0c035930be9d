package proc

import (
	"cmp"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Detail is what `ps -ef` shows of a process.
type Detail struct {
	PID, Parent int
	// CPU is its own processor time, without its children's.
	CPU, Age time.Duration
	// Terminal is ? for none.
	User, Terminal, Command string
}

// SortDetails orders by id.
func SortDetails(details []Detail) {
	slices.SortFunc(details, func(a, b Detail) int { return cmp.Compare(a.PID, b.PID) })
}

// ParseDetail reads Linux's /proc/PID/stat, and leaves the user to its caller. command is empty for a process that has none.
func ParseDetail(stat, command string, uptime time.Duration) (detail Detail, ok bool) {
	open, end := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')')
	fields := strings.Fields(stat[end+1:])
	if open < 0 || end < open || len(fields) < 20 {
		return detail, false
	}
	number := func(field int) int {
		n, _ := strconv.Atoi(fields[field-3])
		return n
	}
	detail = Detail{
		Parent: number(4), Terminal: terminalName(number(7)), Command: cmp.Or(strings.TrimSpace(command), "["+stat[open+1:end]+"]"),
		CPU: time.Duration(number(14)+number(15)) * tick, Age: max(0, uptime-time.Duration(number(22))*tick),
	}
	if fields[0] == "Z" {
		detail.Command += " <defunct>"
	}
	detail.PID, _ = strconv.Atoi(strings.TrimSpace(stat[:open]))
	return detail, true
}

// terminalName knows Linux's pseudo-terminals, which are the only ones that a service has.
func terminalName(device int) string {
	const pseudoTerminals = 136
	if device>>8&0xfff != pseudoTerminals {
		return "?"
	}
	return "pts/" + strconv.Itoa(device&0xff|device>>12&0xfff00)
}

func userName(uid uint32) string {
	id := strconv.Itoa(int(uid))
	if found, err := user.LookupId(id); err == nil {
		return found.Username
	}
	return id
}
