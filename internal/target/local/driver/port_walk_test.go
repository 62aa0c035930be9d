package driver

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
)

func stepOnce() int {
	walk := joinWalk()
	defer walk.leave()
	return walk.step()
}

func TestTheWalkGoesRoundInAFileThatStaysSmall(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	defer func(place int64) { own.place = place }(own.place)
	last := stepOnce()
	for range 3 * portCount {
		own.place += 7 // as in another process
		next := stepOnce()
		if last == 0 {
			last = cutMargin
		}
		if next != (last+1)%portCount {
			t.Fatalf("%d follows %d", next, last)
		}
		last = next
	}
	if info, err := os.Stat(walkPath()); err != nil || info.Size() > portCount {
		t.Errorf("the file is %+v: %v", info, err)
	}
}

func TestFirstCallersSideBySideGetDifferentPlaces(t *testing.T) {
	for range 50 {
		t.Setenv("TMPDIR", t.TempDir())
		places := make([]int, 16)
		var callers sync.WaitGroup
		for i := range places {
			callers.Go(func() { places[i] = stepOnce() })
		}
		callers.Wait()
		if different := slices.Compact(slices.Sorted(slices.Values(places))); len(different) < len(places) {
			t.Fatalf("they got %v", places)
		}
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
