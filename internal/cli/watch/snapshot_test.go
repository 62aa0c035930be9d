package watch

import (
	"os"
	"runtime"
	"testing"
	"time"
)

func TestDamage(t *testing.T) {
	saved := time.Unix(1, 0)
	for _, test := range []struct {
		good, now string
		want      Damage
	}{
		{"A=1\nB=22\n", "A=2\n", Intact},
		{"A=1\nB=22\n", "A=1\nB=22", Intact},
		{"A=1\nB=22", "A=1\nB=2", Intact},
		{"", "", Intact},
		{"A=1\nB=22\n", "", Emptied},
		{"A=1\nB=22\n", "A=1\nB=2", Cut},
		{"A=1\nB=22\n", "A=1\n", Shortened},
		{"A=1\r\nB=22", "A=1", Shortened},
	} {
		if got := (Version{saved, test.now}).DamageSince(Version{saved, test.good}); got != test.want {
			t.Errorf("%q after %q: got %q, want %q", test.now, test.good, got, test.want)
		}
	}
	same(t, Version{}.DamageSince(Version{Saved: saved}), Missing)
}

func TestIsBeingWritten(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells")
	}
	file, err := os.Create(t.TempDir() + "/compose.yaml")
	must(t, err)
	same(t, IsBeingWritten(file.Name()), true)
	must(t, file.Close())
	same(t, IsBeingWritten(file.Name()), false)
}
