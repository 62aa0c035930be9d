package driver

import (
	"os"
	"path/filepath"
	"testing"
)

func stepOnce() int {
	walk := joinWalk()
	defer walk.close()
	return walk.step()
}

func TestTheWalkGoesRoundInAFileThatStaysSmall(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	last := stepOnce()
	for range 3 * portCount {
		ownPlace().Add(7) // as in another process
		next := stepOnce()
		if next != (last+1)%portCount {
			t.Fatalf("%d follows %d", next, last)
		}
		last = next
	}
	if info, err := os.Stat(walkPath()); err != nil || info.Size() > 2*portCount {
		t.Errorf("the file is %+v: %v", info, err)
	}
}

func TestTheWalkLeavesAnotherFileAlone(t *testing.T) {
	for name, link := range map[string]func(string, string) error{"symbolic link": os.Symlink, "hard link": os.Link} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("TMPDIR", t.TempDir())
			other := filepath.Join(os.TempDir(), "other")
			if err := os.WriteFile(other, []byte("kept"), 0o600); err != nil {
				t.Fatal(err)
			}
			if err := link(other, walkPath()); err != nil {
				t.Fatal(err)
			}
			if first, next := stepOnce(), stepOnce(); next != (first+1)%portCount {
				t.Errorf("%d follows %d", next, first)
			}
			if data, err := os.ReadFile(other); string(data) != "kept" {
				t.Errorf("it holds %q: %v", data, err)
			}
		})
	}
}
