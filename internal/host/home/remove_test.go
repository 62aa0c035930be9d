package home

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

func TestAFolderIsNeverSeenHalfRemoved(t *testing.T) {
	const files = 300
	parent := t.TempDir()
	folder := filepath.Join(parent, "relay")
	for _, dir := range []string{folder, folder + "~"} { // the second is from a call that was killed
		for n := range files {
			if err := os.MkdirAll(filepath.Join(dir, strconv.Itoa(n)), 0o700); err != nil {
				t.Fatal(err)
			}
		}
	}
	removed := make(chan error, 1)
	go func() { removed <- RemoveWhole(folder) }()
	for len(removed) == 0 {
		entries, _ := os.ReadDir(folder) // it may have gone
		if _, err := os.Stat(folder); err == nil && len(entries) < files {
			t.Errorf("it is in its place with %d of %d entries", len(entries), files)
			break
		}
	}
	for _, err := range []error{<-removed, RemoveWhole(folder)} {
		if left, _ := os.ReadDir(parent); err != nil || len(left) > 0 {
			t.Fatalf("got %v, and %v is left", err, left)
		}
	}
}
