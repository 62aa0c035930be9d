// Package proc looks at this machine's processes and the ports that they hold.
package proc

// Identity tells a process from a later one that reuses its id.
type Identity struct {
	PID int `json:"pid"`
	// Start is the start time, in the system's own unit.
	Start uint64 `json:"start"`
}

// Process is a row of the process table.
type Process struct {
	Identity
	Parent int
	Group  int
	Name   string
	Zombie bool
}

// Alive reports whether that very process still runs.
func (id Identity) Alive() bool {
	p, err := Find(id.PID)
	return err == nil && p.Identity == id && !p.Zombie
}

// WithDescendants returns the processes for which root holds, and all that descend from them.
func WithDescendants(table []Process, root func(Process) bool) []Process {
	// Families are small and shallow, so a few passes cost much less than an index of the whole table.
	var found []Process
	taken := map[int]bool{}
	for belongs := root; ; belongs = func(p Process) bool { return taken[p.Parent] && !taken[p.PID] } {
		before := len(found)
		for _, p := range table {
			if belongs(p) {
				found, taken[p.PID] = append(found, p), true
			}
		}
		if len(found) == before {
			return found
		}
	}
}
