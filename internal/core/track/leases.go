package track

import (
	"maps"
	"slices"
	"sync"
	"time"

	"tutti/internal/stack"
)

const (
	mostEndedLeases = 1024
	// leaseLead allows for a program that calls before its runtime has noted its start.
	leaseLead = 2 * time.Second
)

// lease is one run of an instance, with the addresses that it had.
type lease struct {
	instance  string
	addresses []string
	// until is zero while it runs.
	since, until time.Time
}

// Leases tell whose an address was at a given time. Addresses are used again, and the caller or replica of an
// exchange may be gone by the time that someone looks. The zero value is ready to use.
type Leases struct {
	mu      sync.Mutex
	running map[string]lease
	ended   []lease
}

// Observe takes a change to the view.
func (l *Leases) Observe(before, after *stack.Instance) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := stack.Value(after)
	runs := now.Phase == stack.PhaseRunning || now.Phase == stack.PhasePaused
	if held, ok := l.running[stack.Value(before).ID]; ok && (!runs || !now.StartedAt.Equal(before.StartedAt)) {
		if held.until = time.Now(); now.FinishedAt.After(held.since) && now.FinishedAt.Before(held.until) {
			held.until = now.FinishedAt
		}
		delete(l.running, before.ID)
		l.ended = append(l.ended[max(0, len(l.ended)+1-mostEndedLeases):], held)
	}
	if addresses := slices.AppendSeq(slices.Clone(now.Addresses), maps.Values(now.Backends)); runs && len(addresses) > 0 {
		if l.running == nil {
			l.running = map[string]lease{}
		}
		l.running[now.ID] = lease{instance: now.Name, addresses: addresses, since: now.StartedAt}
	}
}

// ByAddress lists the leases of each address, the earliest first.
func (l *Leases) ByAddress() LeaseIndex {
	l.mu.Lock()
	all := slices.AppendSeq(slices.Clone(l.ended), maps.Values(l.running))
	l.mu.Unlock()
	slices.SortFunc(all, func(a, b lease) int { return a.since.Compare(b.since) })
	index := LeaseIndex{}
	for _, held := range all {
		for _, address := range held.addresses {
			index[address] = append(index[address], held)
		}
	}
	return index
}

// LeaseIndex holds leases by address.
type LeaseIndex map[string][]lease

// Holder names the instance that had an address at some time from one moment to another, or returns "".
func (index LeaseIndex) Holder(address string, from, to time.Time) string {
	for _, held := range index[address] {
		if !to.Before(held.since.Add(-leaseLead)) && (held.until.IsZero() || !from.After(held.until)) {
			return held.instance
		}
	}
	return ""
}
