package proc

import (
	"testing"
	"time"
)

func TestParseDetail(t *testing.T) {
	const rest = " 7 42 42 34817 42 0 0 0 0 0 150 50 900 900 20 0 1 0 1000 0 0"
	for _, c := range []struct{ stat, command, want string }{
		{"42 (a) b (c) S" + rest, "sh -c true ", "sh -c true"},
		{"42 (gone) Z" + rest, "", "[gone] <defunct>"},
	} {
		want := Detail{PID: 42, Parent: 7, CPU: 2 * time.Second, Age: 50 * time.Second, Terminal: "pts/1", Command: c.want}
		if got, ok := ParseDetail(c.stat, c.command, time.Minute); !ok || got != want {
			t.Errorf("%q gives %+v, want %+v", c.stat, got, want)
		}
	}
	for _, cut := range []string{"", "42 (a", "42 (a) S 7", ") (" + rest} {
		if got, ok := ParseDetail(cut, "", time.Minute); ok {
			t.Errorf("%q gives %+v", cut, got)
		}
	}
}
