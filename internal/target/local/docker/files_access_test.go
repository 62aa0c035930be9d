package docker

import (
	"io/fs"
	"testing"
)

func TestWhoCannotReadAFile(t *testing.T) {
	for _, c := range []struct {
		user   string
		owner  uint32
		mode   fs.FileMode
		cannot bool
	}{
		{"", 1000, 0o600, false}, {"root", 1000, 0o600, false}, {"0:5", 1000, 0o600, false}, {"1000:1000", 1000, 0o600, false},
		{"5", 1000, 0o640, false}, {"5", 1000, 0o604, false}, {"node", 1000, 0o600, false},
		{"5", 1000, 0o600, true}, {"node:node", 0, 0o400, true},
	} {
		if got := cannotRead(c.user, c.owner, c.mode); got != c.cannot {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
