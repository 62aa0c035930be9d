package server

import (
	"context"
	"path/filepath"

	"tutti/internal/host/autostart"
)

// Boot says how the stacks come back after a reboot.
type Boot struct {
	// Entry names what was written. Caveat, unless it is empty, says why that is not enough, and what to do.
	Entry  string `json:"entry,omitempty"`
	Caveat string `json:"caveat,omitempty"`
}

// SetUp has the server's stacks come back after a reboot, as far as that needs no root.
func (l *Link) SetUp(ctx context.Context) (boot Boot, err error) {
	return boot, l.call(ctx, "/setup", nil, &boot)
}

// Program is where tutti is on a server.
func (h Hello) Program() string { return filepath.Join(h.Home, "bin", "tutti") }

func (a *Agent) setUp(ctx context.Context) (boot Boot, err error) {
	entry, err := autostart.For(a.home(), a.Env)
	if err == nil {
		boot.Entry, boot.Caveat = entry.InstallForBoot(ctx, a.Program(), a.Env)
		err = a.home().MarkAsServer()
	}
	return boot, a.home().Explain(err)
}
