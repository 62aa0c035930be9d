package home

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
)

func (d Dir) pendingWarnings() string { return filepath.Join(string(d), "news") }

// AddPendingWarning keeps a line for the next command to show, since no one may be watching the daemon.
func (d Dir) AddPendingWarning(line string) error {
	file, err := os.OpenFile(d.pendingWarnings(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(line + "\n")
	return errors.Join(err, file.Close())
}

// PendingWarnings returns the lines that no command has shown yet.
func (d Dir) PendingWarnings() []string {
	data, _ := os.ReadFile(d.pendingWarnings()) // there is seldom any
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
}

// TakePendingWarnings also forgets them.
func (d Dir) TakePendingWarnings() []string {
	lines := d.PendingWarnings()
	if len(lines) == 0 || os.Remove(d.pendingWarnings()) != nil {
		return nil
	}
	return lines
}
