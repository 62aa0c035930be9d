package intent

import (
	"cmp"
	"context"
	"errors"

	"tutti/internal/source/composefile"
	"tutti/internal/stack"
)

// Server is the one that a caller's target means. The caller's Daemon and Connection are then the server's.
type Server struct {
	stack.Server
	Target stack.Target
}

// FindServer returns the caller's target if that is of type ssh, for the caller to connect to. unknown says why nothing
// tells what the target is. A command about a stack then goes by where that is bound, or fails by itself.
func (c *Caller) FindServer(ctx context.Context) (found *stack.Target, unknown error) {
	if c.Target == "" {
		return nil, nil
	}
	settings, err := c.library().Target(ctx, c.project(), c.Target)
	if err == nil && settings == nil && c.File != nil { // an included file may have it
		if loaded, err := composefile.Load(ctx, c.File(), composefile.Selection{AllProfiles: true}); err == nil {
			if found, err := loaded.Target(c.Target); err == nil {
				settings = &found
			}
		}
	}
	switch {
	case err != nil || settings == nil:
		return nil, cmp.Or(err, c.library().UnknownTarget(c.Target))
	case settings.Type != stack.SSH:
		return nil, nil
	}
	return settings, nil
}

// GoesTo is false if the file has come to define a server's target as another place.
func (p *Project) GoesTo(server stack.Target) bool {
	now, err := p.Target(server.Name)
	return err != nil || now.ServerAccess == server.ServerAccess // the user's own file may define it
}

var errNotConnected = errors.New("only the command line reaches a server; use `tutti --target`, or that server's own API")

// checkServer keeps what is meant for a server from running on this machine.
func (c *Caller) checkServer(settings stack.Target) error {
	if settings.Type == stack.SSH && c.Server == nil {
		return stack.Invalidf("the target %s is of type ssh, and %v", settings.Name, errNotConnected)
	}
	return nil
}

// forServer has a file read with the paths of the caller's server, if they have one.
func (c *Caller) forServer(file composefile.Options) composefile.Options {
	if c.Server != nil {
		file.Server = &c.Server.Server
	}
	return file
}
