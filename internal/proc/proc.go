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
	children := map[int][]Process{}
	var found []Process
	for _, p := range table {
		if root(p) {
			found = append(found, p)
		} else {
			children[p.Parent] = append(children[p.Parent], p)
		}
	}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].PID]...)
		delete(children, found[i].PID)
	}
	return found
}
