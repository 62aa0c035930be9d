package intent

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/compose-spec/compose-go/v2/cli"

	"tutti/internal/git"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
)

// checkoutOf describes a stack that has been read for a server. It is nil for any other, and for an app.
func (c *Caller) checkoutOf(ctx context.Context, s *stack.Stack) *stack.Checkout {
	if s == nil || s.Cargo == nil {
		return nil
	}
	return c.describeCheckout(ctx, s.Project, slices.Concat(s.Names(), s.Unselected))
}

// checkoutAtHand is checkoutOf for a command that has not loaded its file.
func (c *Caller) checkoutAtHand(ctx context.Context, project stack.Project) *stack.Checkout {
	var services []string
	if loaded, err := composefile.Load(ctx, c.File(), composefile.Selection{AllProfiles: true}); err == nil { // or Git alone tells
		services = loaded.List("services")
	}
	return c.describeCheckout(ctx, project, services)
}

// checkout is nil unless the stack is on a server, and has its name from the project at hand.
func (at Place) checkout() *stack.Checkout {
	if at.findCheckout == nil {
		return nil
	}
	return at.findCheckout()
}

func (c *Caller) describeCheckout(ctx context.Context, project stack.Project, services []string) *stack.Checkout {
	machine, _ := os.Hostname() // the folder will do
	checkout := &stack.Checkout{Folder: machine + ":" + project.Dir}
	if len(project.Files) > 0 {
		file := filepath.Base(project.Files[0])
		if slices.Contains(cli.DefaultFileNames, file) {
			file = "compose.yaml"
		}
		checkout.Services = map[string][]string{file: services}
	}
	if lineage, known := (git.Program{Env: c.Env, Timeout: 2 * time.Second}).Lineage(ctx, project.Dir); known {
		checkout.Remotes, checkout.Roots, checkout.Paths = lineage.Remotes, lineage.Roots, []string{lineage.Path}
	}
	return checkout
}
