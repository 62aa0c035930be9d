package attrs

import (
	"math"
	"os"
	"os/exec"
	"reflect"
	"syscall"
	"testing"
)

func TestASetIsReadAsItWasWritten(t *testing.T) {
	want := Set{Umask: 0o27, Nice: -3, Rest: math.MaxUint64 - 1, Limits: []syscall.Rlimit{{Cur: 0, Max: math.MaxUint64}}}
	if got, ok := Parse(want.String()); !ok || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	for _, torn := range []string{"", "18,0", "18,0,1,5", "18,0,1,", "18,x,1"} {
		if _, ok := Parse(torn); ok {
			t.Errorf("%q was read", torn)
		}
	}
}

func TestWhatCanBeGiven(t *testing.T) {
	set := func(nice int, soft, hard uint64) Set {
		return Set{Nice: nice, Limits: []syscall.Rlimit{{Cur: soft, Max: hard}}}
	}
	parent, otherGroups := set(5, 10, 100), set(5, 10, 100)
	otherGroups.Rest++
	for name, c := range map[string]struct {
		wanted              Set
		canGive, restricted bool
	}{
		"less": {set(9, 50, 50), true, false}, "a higher priority": {set(0, 10, 100), false, true}, "other groups": {otherGroups, false, false},
		"a higher hard limit": {set(5, 100, 200), false, false}, "a higher soft limit": {set(5, 200, 200), false, true},
	} {
		if parent.CanGive(c.wanted) != c.canGive || parent.Restricts(c.wanted) != c.restricted {
			t.Errorf("%s: got %v and %v", name, parent.CanGive(c.wanted), parent.Restricts(c.wanted))
		}
	}
}

func TestAProgramRunsWithASet(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	s := Set{Umask: 0o27, Nice: 19, Limits: Limits()}
	s.Limits[syscall.RLIMIT_NOFILE] = syscall.Rlimit{Cur: 50, Max: 60}
	output, err := (&exec.Cmd{Path: self, Args: s.Args("/bin/sh", []string{"sh", "-c", "echo $(umask) $(ulimit -Sn) $(ulimit -Hn)"}, false)}).CombinedOutput()
	if string(output) != "0027 50 60\n" {
		t.Errorf("got %q, %v", output, err)
	}
}
