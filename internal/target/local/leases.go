package local

import (
	"maps"
	"slices"
	"time"

	"tutti/internal/stack"
)

// An engine gives a container any free address at each start, and takes none by request on a network whose subnet it
// has chosen. So the addresses behind each name are stored, with the time at which each was given up. Whoever has run
// since before then may still hold it. All times are the engine's.

const leasesPrefix = "addresses/"

// lease is one address that a service's name leads to, or has led to.
type lease struct {
	Network  string    `json:"network"`
	Instance string    `json:"instance"`
	Run      time.Time `json:"run"`
	// Until is zero while it holds.
	Until time.Time `json:"until,omitzero"`
	Relay bool      `json:"relay,omitempty"`
	// Surplus is set where its replica has gone with no successor.
	Surplus bool `json:"surplus,omitempty"`
	// Uncalled is set where nothing listened at it.
	Uncalled bool `json:"uncalled,omitempty"`
	// Reloaded lists the instances whose nginx has looked the name up again since, and Done is set once all have.
	Reloaded []string `json:"reloaded,omitempty"`
	Done     bool     `json:"done,omitempty"`
}

// leases are a service's, by address.
type leases map[string]lease

// observe returns the leases as they are given the instances that carry the name, and all that the stack has.
// Those of a relay are left as they are unless sawRelay is set.
func (l leases) observe(holders, all []stack.Instance, sawRelay bool) leases {
	var oldest, newest time.Time
	for _, instance := range all {
		if instance.Live() && (oldest.IsZero() || instance.StartedAt.Before(oldest)) {
			oldest = instance.StartedAt
		}
		if instance.StartedAt.After(newest) {
			newest = instance.StartedAt
		}
	}
	now := leases{}
	for address, was := range l {
		if was.Until.IsZero() && (sawRelay || !was.Relay) {
			was.Until = was.end(holders, newest)
			// What has run to its end and is no server was called by no one.
			was.Uncalled = was.Uncalled || slices.ContainsFunc(holders, func(i stack.Instance) bool { return i.ID == was.Instance && i.Completed() })
		}
		if was.Until.IsZero() || !oldest.IsZero() && oldest.Before(was.Until) {
			now[address] = was
		}
	}
	for _, holder := range holders {
		for address, network := range holder.Attached {
			if was := now[address]; holder.Live() && (was.Instance != holder.ID || !was.Until.IsZero() || !was.Run.Equal(holder.StartedAt)) {
				now[address] = lease{Network: network, Instance: holder.ID, Run: holder.StartedAt, Relay: holder.Index > stack.MaxReplicas}
			}
		}
	}
	return now
}

// end returns when a lease ended, at the latest, or zero if it holds.
func (l lease) end(holders []stack.Instance, newest time.Time) time.Time {
	end := newest.Add(time.Nanosecond)
	for _, holder := range holders {
		switch own := holder.ID == l.Instance; {
		case own && holder.Live() && holder.StartedAt.Equal(l.Run):
			return time.Time{}
		case own && holder.FinishedAt.After(l.Run):
			return holder.FinishedAt
		case holder.StartedAt.After(l.Run) && holder.StartedAt.Before(end):
			end = holder.StartedAt
		}
	}
	return end
}

// lost lists the addresses that have been given up. A service that has none at all is down, which no caller can fix.
func (l leases) lost() []string {
	lost := slices.DeleteFunc(slices.Sorted(maps.Keys(l)), func(address string) bool { return l[address].Until.IsZero() })
	if len(lost) == len(l) {
		return nil
	}
	return lost
}

// reaches reports whether a caller, which is on these networks, has been able to look the address up.
func (l lease) reaches(caller stack.Instance, networks map[string]string) bool {
	_, shared := networks[l.Network]
	return shared && !l.Uncalled && caller.Phase == stack.PhaseRunning && caller.StartedAt.Before(l.Until) && !slices.Contains(l.Reloaded, caller.ID)
}

func (l leases) heldBy(caller stack.Instance, networks map[string]string) bool {
	return slices.ContainsFunc(l.lost(), func(address string) bool {
		return l[address].reaches(caller, networks) && (!l[address].Surplus || caller.RunsProxy())
	})
}
