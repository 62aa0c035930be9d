package stack

import (
	"strings"
	"testing"
)

// checkout takes each part as words. A checkout in Git is at the top of its repository.
func checkout(folder, remotes, roots, services string) *Checkout {
	c := &Checkout{Folder: folder, Remotes: strings.Fields(remotes), Roots: strings.Fields(roots), Services: map[string][]string{"compose.yaml": strings.Fields(services)}}
	if remotes+roots != "" {
		c.Paths = []string{"."}
	}
	return c
}

func TestTwoProjectsAreToldFromTwoCheckouts(t *testing.T) {
	owner := checkout("ann:/app", "acme/shop", "r1", "db web")
	beside := checkout("ann:/app/tools/app", "acme/shop", "r1", "db web")
	beside.Paths = []string{"tools/app"}
	for what, c := range map[string]struct {
		checkout *Checkout
		refusal  string
	}{
		"a teammate, who has renamed every service": {checkout("bob:/app", "acme/shop", "r1", "api"), ""},
		"a shallow clone":                     {checkout("ci:/w", "acme/shop", "", "api"), ""},
		"a rewritten history":                 {checkout("bob:/app", "acme/shop", "r2", "web"), ""},
		"a fork under another name":           {checkout("bob:/app", "bob/store", "r1", "web"), ""},
		"a shallow fork with its upstream":    {checkout("ci:/w", "acme/shop bob/shop", "", "web"), ""},
		"a shallow clone of a namesake":       {checkout("ci:/w", "other/shop", "", "db web"), "this one from other/shop"},
		"an archive":                          {checkout("ci:/w", "", "", "web worker"), ""},
		"the same folder, rewritten":          {checkout("ann:/app", "", "", "api"), ""},
		"another file, with no Git":           {&Checkout{Folder: "bob:/app", Services: map[string][]string{"metrics.yaml": {"grafana"}}}, ""},
		"a file that cannot be read":          {&Checkout{Folder: "bob:/app"}, ""},
		"a caller who has named the stack":    {nil, ""},
		"another repository of the same name": {checkout("bob:/app", "other/shop", "r2", "db web"), "histories are unrelated"},
		"another repository in that folder":   {checkout("ann:/app", "acme/blog", "r2", "db web"), "histories are unrelated"},
		"a shallow clone of another":          {checkout("ci:/w", "acme/blog", "", "db web"), "repository acme/shop, and this one from acme/blog"},
		"another folder of the repository":    {beside, "this one in tools/app"},
		"no service in common":                {checkout("bob:/app", "", "", "api"), "none of its services (db, web)"},
	} {
		err := c.checkout.CheckOwner("app", owner, "pass --yes")
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s: got %v, want %q", what, err, c.refusal)
		}
	}
}

func TestAnOwnerGathersItsCheckoutsUntilAnotherProjectTakesOver(t *testing.T) {
	first, other := checkout("ann:/app", "acme/shop", "r1", "web"), checkout("eve:/app", "acme/blog", "r2", "web")
	owner := checkout("ci:/w", "", "", "web api").Owning(checkout("bob:/app", "acme/store", "r1", "web").Owning(first.Owning(nil)))
	if other.difference(owner) == "" {
		t.Error("a deploy with no Git has made it forget the repository")
	}
	for _, c := range []*Checkout{checkout("ci:/x", "acme/store", "", "new"), checkout("ci:/x", "", "", "api")} {
		if reason := c.difference(owner); reason != "" {
			t.Errorf("%+v is refused: %s", c, reason)
		}
	}
	if owner = other.Owning(owner); first.difference(owner) == "" || other.difference(owner) != "" {
		t.Errorf("after a takeover the owner is %+v", owner)
	}
}
