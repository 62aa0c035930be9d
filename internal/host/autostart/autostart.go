// Package autostart has the user's service manager run `tutti daemon start` when it starts itself.
//
// The manager supervises nothing: that command ends once the stacks are watched, and the daemon comes and goes as
// always. So nothing loops when the daemon leaves or a newer binary replaces it. Both managers read their folders
// when they start, so writing files is all that it takes.
package autostart

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"unicode"
	"unicode/utf8"

	"tutti/internal/host/home"
	"tutti/internal/host/proc"
)

// manager is a service manager's format and folders.
type manager interface {
	// file is where an entry of that name goes, and link what turns it on, if it needs one.
	file(name string) string
	link(name string) string
	render(e Entry, program string) (string, error)
	// program reads back what render was given, or returns "".
	program(content string) string
	// caveat says what would keep an entry from running at boot, and what to do.
	caveat() (what, hint string)
}

// Entry is the unit or agent of one state folder, whether or not it is installed.
type Entry struct {
	manager manager
	name    string
	home    home.Dir
}

// For finds a state folder's entry. The first folder gets the plain name, and any other a suffix.
func For(dir home.Dir, env proc.Env) (Entry, error) {
	user := env.Get("HOME")
	if !filepath.IsAbs(user) {
		return Entry{}, errors.New("HOME is not set, so there is nowhere to look for the user's services; set it")
	}
	if runtime.GOOS == "darwin" {
		return choose(launchd{filepath.Join(user, "Library", "LaunchAgents")}, dir), nil
	}
	config := env.Get("XDG_CONFIG_HOME")
	if !filepath.IsAbs(config) {
		config = filepath.Join(user, ".config")
	}
	return choose(systemd{filepath.Join(config, "systemd", "user")}, dir), nil
}

func choose(m manager, dir home.Dir) Entry {
	plain := Entry{m, "tutti", dir}
	suffixed := Entry{m, "tutti-" + plain.id(), dir}
	if _, err := os.Lstat(plain.Path()); suffixed.Installed() || err == nil && !plain.Installed() {
		return suffixed
	}
	return plain
}

func (e Entry) id() string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(e.home))) }

// mark is the comment by which a file is known as this entry's.
func (e Entry) mark() string { return "Written by `tutti daemon install` (" + e.id() + ")." }

// Path is the entry's file.
func (e Entry) Path() string { return e.manager.file(e.name) }

func (e Entry) content() string {
	data, _ := os.ReadFile(e.Path()) // one that cannot be read is not known as tutti's
	return string(data)
}

// Installed reports whether the file is there, and is this state folder's.
func (e Entry) Installed() bool { return strings.Contains(e.content(), e.mark()) }

// Enabled reports whether the manager will run an installed entry.
func (e Entry) Enabled() bool {
	link := e.manager.link(e.name)
	_, err := os.Stat(link)
	return link == "" || err == nil
}

// Program is the binary that an installed entry runs.
func (e Entry) Program() string { return e.manager.program(e.content()) }

// Caveat says what would keep the entry from running at boot, and what to do. Both are empty if nothing would.
func (e Entry) Caveat() (what, hint string) { return e.manager.caveat() }

// Install writes the entry for a binary, or brings it up to date.
func (e Entry) Install(program string) error {
	for _, path := range []string{program, string(e.home)} {
		if !utf8.ValidString(path) || strings.ContainsFunc(path, unicode.IsControl) {
			return fmt.Errorf("a service manager cannot be given the path %q; move it to one of plain text", path)
		}
	}
	if _, err := os.Lstat(e.Path()); err == nil && !e.Installed() {
		return fmt.Errorf("%s was not written by tutti; move it away, and try again", e.Path())
	}
	content, err := e.manager.render(e, program)
	if err != nil {
		return err
	}
	if err := replace(e.Path(), func(draft string) error { return os.WriteFile(draft, []byte(content), 0o644) }); err != nil {
		return err
	}
	if link := e.manager.link(e.name); link != "" {
		return replace(link, func(draft string) error { return os.Symlink(e.Path(), draft) })
	}
	return nil
}

// replace puts a file in place in one step.
func replace(path string, write func(draft string) error) error {
	draft := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".new")
	err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.RemoveAll(draft))
	if err == nil {
		err = write(draft)
	}
	if err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		_ = os.RemoveAll(draft) // the first error says why
		return fmt.Errorf("cannot write %s (%w); make its folder writable", path, err)
	}
	return nil
}

// Uninstall removes the entry, if it is installed.
func (e Entry) Uninstall() error {
	if !e.Installed() {
		return nil
	}
	if link := e.manager.link(e.name); link != "" {
		if err := os.RemoveAll(link); err != nil {
			return err
		}
	}
	return os.Remove(e.Path())
}
