package server

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyATimeoutIsTriedAgainWithTheUsersOwn(t *testing.T) {
	for _, test := range []struct {
		said, allowed string
		tries         int
	}{
		{"Connection timed out during banner exchange", "30", 2},
		{"ssh: connect to host here port 22: Operation timed out", "30", 2},
		{"ssh: connect to host here port 22: Connection timed out", "none", 1},
		{"here: Permission denied (password).", "30", 1},
	} {
		o, user, _ := localServer(t, "")
		script := fmt.Sprintf(`#!/bin/sh
test "$1" = -G && exec printf 'host here\nconnecttimeout %s\n'
echo try >> "$HOME/tries"; echo '%s' >&2; exit 255`, test.allowed, test.said)
		if err := os.WriteFile(filepath.Join(user, "ssh"), []byte(script), 0o700); err != nil {
			t.Fatal(err)
		}
		_, err := Connect(t.Context(), o)
		if tries, _ := os.ReadFile(filepath.Join(user, "tries")); err == nil || strings.Count(string(tries), "try") != test.tries {
			t.Errorf("%s: tried %q, want %d times; %v", test.said, tries, test.tries, err)
		}
	}
}
