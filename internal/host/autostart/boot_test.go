package autostart

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tutti/internal/host/home"
	"tutti/internal/host/proc"
)

// The stand-in words its failures as Debian's crontab does.
const crontab = `#!/bin/sh
if [ "$1" = - ]; then exec cat >"$HOME/table"; fi
if [ -e "$HOME/locked" ]; then echo "crontabs/me: Permission denied" >&2; exit 1; fi
cat "$HOME/table" 2>/dev/null || { echo "no crontab for me" >&2; exit 1; }
`

func TestACrontabKeepsItsOtherLines(t *testing.T) {
	user := t.TempDir()
	env := proc.Env{"HOME=" + user, "PATH=" + user + ":" + os.Getenv("PATH")}
	write := func(name, content string) {
		if err := os.WriteFile(filepath.Join(user, name), []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	table := func() string {
		content, _ := os.ReadFile(filepath.Join(user, "table"))
		return string(content)
	}
	write("crontab", crontab)
	entry := Entry{home: home.Dir("/srv/it's")}
	if err := entry.changeCrontab(t.Context(), env, "/old/tutti"); err != nil || !entry.InCrontab(t.Context(), env) {
		t.Fatalf("%v: %s", err, table())
	}
	const own = "0 3 * * * backup"
	write("table", table()+own)
	err := entry.changeCrontab(t.Context(), env, "/new/tutti")
	if want := own + "\n" + `@reboot TUTTI_HOME='/srv/it'\''s' '/new/tutti' daemon start`; err != nil || !strings.HasPrefix(table(), want) || strings.Count(table(), "\n") != 2 {
		t.Fatalf("%v: %s", err, table())
	}
	if err := entry.LeaveCrontab(t.Context(), env); err != nil || table() != own+"\n" {
		t.Fatalf("%v: %s", err, table())
	}
	write("locked", "")
	if err := entry.changeCrontab(t.Context(), env, "/new/tutti"); err == nil || table() != own+"\n" {
		t.Fatalf("a table that cannot be read was replaced (%v): %s", err, table())
	}
}
