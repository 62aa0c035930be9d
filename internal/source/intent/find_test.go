package intent

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"tutti/internal/core"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
	"tutti/internal/target"
)

const shopFile = `
services:
  web: {image: web}
  debug: {image: debug, profiles: [tools]}
volumes: {data: {}}
x-tutti: {targets: {prod: {type: kubernetes, context: from-the-file}}}`

func find(t *testing.T, c *Caller, readOnly bool) (found Place) {
	t.Helper()
	must(t, c.OnStack(t.Context(), readOnly, func(at Place) error {
		found = at
		return nil
	}))
	return found
}

func TestWithNoTargetAStackIsFollowedOnlyWhereThatIsSafe(t *testing.T) {
	prod, test := target.Cluster{Target: "prod"}, target.Cluster{Target: "test"}
	triton := []target.Connection{{Triton: &target.DataCentre{Target: "dc"}}}
	for name, c := range map[string]struct {
		places            target.Places
		hasFile, readOnly bool
		want              string
		notes             int
	}{
		"a look from its folder":        {target.Places{Clusters: []target.Cluster{prod}}, true, true, "prod", 1},
		"a change from its folder":      {target.Places{Clusters: []target.Cluster{prod}}, true, false, "", 1},
		"a change by its name":          {target.Places{Clusters: []target.Cluster{prod}}, false, false, "prod", 0},
		"it has run here too":           {target.Places{Local: true, Clusters: []target.Cluster{prod}}, false, true, "", 0},
		"it is on two clusters":         {target.Places{Clusters: []target.Cluster{prod, test}}, false, true, "", 2},
		"a look at Triton":              {target.Places{Triton: triton}, true, true, "dc", 1},
		"a change of Triton's":          {target.Places{Triton: triton}, true, false, "", 1},
		"it is on a cluster and Triton": {target.Places{Clusters: []target.Cluster{prod}, Triton: triton}, false, true, "", 2},
		"it is nowhere":                 {target.Places{}, true, false, "", 0},
	} {
		content, notes := "", 0
		if c.hasFile {
			content = shopFile
		}
		caller, _ := inShop(t, content, composefile.Options{Name: "shop"})
		daemonOf(caller).places, caller.Note = c.places, func(string) { notes++ }
		ref := find(t, caller, c.readOnly).Ref
		equal(t, name, stack.Value(ref.Cluster).Target+stack.Value(ref.Location().Triton).Target, c.want)
		equal(t, name+": notes", notes, c.notes)
	}
}

func TestATargetComesFromTheProjectBeforeTheUsersFile(t *testing.T) {
	c, _ := inShop(t, shopFile, composefile.Options{Name: "shop"})
	write(t, c.Home.Targets(), "{prod: {type: kubernetes, context: mine}, edge: {type: kubernetes, context: mine}}")
	c.Target = "prod"
	at := find(t, c, false)
	equal(t, "the project's", at.Ref.Cluster.Server, "from-the-file")
	equal(t, "its services", slices.Sorted(slices.Values(at.Ref.Defined)), []string{"debug", "web"})
	c.Target = "edge"
	at = find(t, c, false)
	equal(t, "the user's", at.Ref.Cluster.Server, "mine")
	equal(t, "the file of a project that does not know the target", at.File, nil)
}

func TestABrokenFileStillFindsItsStack(t *testing.T) {
	c, dir := inShop(t, "\t[", composefile.Options{})
	if err := c.OnStack(t.Context(), true, func(Place) error { return nil }); !isInvalid(err) {
		t.Errorf("with no stack: %v", err)
	}
	daemonOf(c).stacks = []core.Summary{{Name: "store", Dir: dir, Files: []string{filepath.Join(dir, "compose.yaml")}}, {Name: "other"}}
	equal(t, "the stack", find(t, c, true).Ref.Name, "store")
}

func TestOnlyAFileWithContainersNeedsAnEngine(t *testing.T) {
	noEngine := errors.New("no engine")
	for content, want := range map[string]error{shopFile: noEngine, "services: {web: {command: [web], x-tutti: {process: true}}}": nil} {
		c, _ := inShop(t, content, composefile.Options{})
		c.Connection = func() (*target.Connection, error) { return nil, noEngine }
		equal(t, content, c.OnStack(t.Context(), false, func(at Place) error {
			equal(t, "only on the host", at.Ref.HostOnly, true)
			return nil
		}), want)
	}
}
