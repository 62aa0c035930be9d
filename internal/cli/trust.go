package cli

import (
	"context"
	"strings"

	"tutti/internal/source/intent"
)

// trust asks before files from an address run. `watch` asks again only if there is something new to agree to.
func (a *app) trust(ctx context.Context, wanted *intent.Wanted, yes bool) error {
	if wanted.Project == nil || wanted.Project.Loaded == nil || yes {
		return nil
	}
	lines := wanted.Project.RemoteTrust()
	list := "This project has files from Git or a registry, and:\n  - " + strings.Join(lines, "\n  - ") + "\n"
	if _, agreed := a.noted.Load(list); agreed || lines == nil {
		return nil
	}
	a.console.say(list)
	err := a.confirm(ctx, nil, "Do you trust them?", "--yes to `up`")
	if err == nil {
		a.noted.Store(list, true)
	}
	return err
}
