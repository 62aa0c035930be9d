// Package attrs gives a program the umask, priority and resource limits of another process than its parent.
//
// Go runs no code between a fork and its exec, so tutti's own binary stands between the two. That is quick
// only because this package is initialised before the libraries. It must import nothing that needs `unicode`, such as
// `strings` or `fmt`: those come late.
package attrs

import (
	"slices"
	"strconv"
	"syscall"
)

// Set is what a child takes from its parent, beside variables and files.
type Set struct {
	Umask, Nice int
	// Rest is a digest of what can only be inherited, such as groups and the class of scheduling.
	Rest uint64
	// Limits are by the system's number for each resource.
	Limits []syscall.Rlimit
}

// Limits returns this process's resource limits.
func Limits() (limits []syscall.Rlimit) {
	const most = 32
	for resource := range most {
		var limit syscall.Rlimit
		if syscall.Getrlimit(resource, &limit) != nil {
			break
		}
		limits = append(limits, limit)
	}
	return limits
}

// String is read by Parse. It is stored, so that it can only gain limits at its end.
func (s Set) String() string {
	out := strconv.Itoa(s.Umask) + "," + strconv.Itoa(s.Nice) + "," + strconv.FormatInt(int64(s.Rest), 10)
	for _, limit := range s.Limits {
		out += "," + strconv.FormatInt(int64(limit.Cur), 10) + "," + strconv.FormatInt(int64(limit.Max), 10)
	}
	return out
}

// Parse reports whether text is a whole set.
func Parse(text string) (Set, bool) {
	var numbers []int64
	for from, to := 0, 0; to <= len(text); to++ {
		if to < len(text) && text[to] != ',' {
			continue
		}
		number, err := strconv.ParseInt(text[from:to], 10, 64)
		if err != nil {
			return Set{}, false
		}
		numbers, from = append(numbers, number), to+1
	}
	if len(numbers) < 3 || len(numbers)%2 == 0 {
		return Set{}, false
	}
	s := Set{Umask: int(numbers[0]), Nice: int(numbers[1]), Rest: uint64(numbers[2])}
	for pair := range slices.Chunk(numbers[3:], 2) {
		s.Limits = append(s.Limits, syscall.Rlimit{Cur: uint64(pair[0]), Max: uint64(pair[1])})
	}
	return s, true
}

// Equal reports whether a child of a process with s has the other set as it is.
func (s Set) Equal(other Set) bool {
	return s.Umask == other.Umask && s.Nice == other.Nice && slices.Equal(s.Limits, other.Limits)
}

// CanGive reports whether a process with s needs no privilege to give a child all of wanted. A priority or a hard limit
// that has been lowered stays so.
func (s Set) CanGive(wanted Set) bool {
	return s.Rest == wanted.Rest && s.reaches(wanted, func(limit syscall.Rlimit) uint64 { return limit.Max })
}

// Restricts reports whether such a child would notice: it has a lower priority or a lower soft limit than wanted.
func (s Set) Restricts(wanted Set) bool {
	return !s.reaches(wanted, func(limit syscall.Rlimit) uint64 { return limit.Cur })
}

func (s Set) reaches(wanted Set, needed func(syscall.Rlimit) uint64) bool {
	for resource, limit := range wanted.Limits[:min(len(wanted.Limits), len(s.Limits))] {
		if s.Limits[resource].Max < needed(limit) {
			return false
		}
	}
	return s.Nice <= wanted.Nice
}
