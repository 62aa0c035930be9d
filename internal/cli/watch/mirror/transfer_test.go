package mirror

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"tutti/internal/cli/watch"
)

func TestChunksKeepEveryArgumentWithinTheLimit(t *testing.T) {
	long := strings.Repeat("x", 30)
	if got, want := fmt.Sprint(chunks([]string{"a", "b", "c", long, "d"}, 20)), "[[a b] [c] ["+long+"] [d]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOnlyTheRefusedFolderIsLeftOut(t *testing.T) {
	copies := []watch.Copy{
		{Target: "/data/sub", Base: "/data", Dir: true}, {Target: "/data/sub/file", Base: "/data"}, {Target: "/data/other/sub", Base: "/data", Dir: true},
	}
	for message, want := range map[string]int{
		`cannot overwrite non-directory "/data/sub" with directory "/"`: 2,
		`cannot overwrite non-directory "/sub" with directory "/"`:      2,
		`cannot overwrite non-directory "sub" with directory "/data"`:   2,
		`no space left on device at "/data/sub"`:                        3,
	} {
		if got := withoutRefusedFolder(copies, errors.New(message)); len(got) != want || got[len(got)-2] != copies[1] {
			t.Errorf("%s: got %v", message, got)
		}
	}
}
