package intent

import (
	"context"

	"tutti/internal/core"
	"tutti/internal/host/home"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// isFolder reports whether the file at hand is in a stack's folder. A stack on a cluster has none, and on a server one
// folder stands for every checkout.
func (at Place) isFolder(dir string) bool {
	if at.server != nil {
		return dir == "" || dir == at.server.Folder(at.Ref.Name)
	}
	return dir == "" || at.Ref.Cluster != nil || home.SameFolder(at.File.Dir, dir)
}

// CheckOwner refuses to enter the instances of a stack that only shares its name with the folder at hand.
func (at Place) CheckOwner(status core.Status) error {
	remedy := "pass `-p " + status.Stack + "` if that stack is meant"
	if at.dir == "" || at.File == nil || at.isFolder(status.Dir) {
		return at.checkout().CheckOwner(status.Stack, status.Owner, remedy)
	}
	return stack.Invalidf("the stack %s belongs to the folder %s, and this is %s; %s", status.Stack, text.Escape(status.Dir), text.Escape(at.dir), remedy)
}

// WithDefined tells the core which services the file at hand has, for a command about a stack that may have yet to start.
func (c *Caller) WithDefined(ctx context.Context, at Place) core.Ref {
	if at.File != nil && at.Ref.Defined == nil {
		if loaded, err := composefile.Load(ctx, c.File(), composefile.Selection{AllProfiles: true}); err == nil { // or the stack's own do
			at.Ref.Defined = loaded.List("services")
		}
	}
	return at.Ref
}
