package proc

import (
	"slices"
	"testing"
)

func TestDescendantsAreFoundInAnyOrder(t *testing.T) {
	var table []Process
	for _, ids := range [][2]int{{2, 3}, {3, 7}, {4, 1}, {7, 9}, {8, 4}, {9, 1}, {10, 9}} {
		table = append(table, Process{Identity: Identity{PID: ids[0]}, Parent: ids[1]})
	}
	var got []int
	for _, p := range WithDescendants(table, func(p Process) bool { return p.PID == 9 || p.PID == 3 }) {
		got = append(got, p.PID)
	}
	if slices.Sort(got); !slices.Equal(got, []int{2, 3, 7, 9, 10}) {
		t.Errorf("got %v", got)
	}
}
