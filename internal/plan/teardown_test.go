package plan

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"tutti/internal/stack"
)

func inventoryItem(kind, name, service string) Item {
	return Item{Data: Data{Deletion: Deletion{kind, name}, Service: service}}
}

func dropping(names ...string) Drop {
	return func(data Data) bool { return slices.Contains(names, data.Name) }
}

func summariseSteps(steps []ResourceStep) string {
	var words []string
	for _, step := range steps {
		words = append(words, strings.TrimSpace(fmt.Sprint(step.Action, " ", step.Kind, " ", step.Name)))
	}
	return strings.Join(words, ", ")
}

func TestTeardownOfAnInventory(t *testing.T) {
	engine := Inventory{
		Routes: true, Notes: true,
		Networks: []Item{inventoryItem(Network, "net", "")},
		Volumes:  []Item{inventoryItem(Volume, "a", ""), inventoryItem(Volume, "b", "")},
	}
	remembering := Inventory{Anonymous: []RememberedVolume{
		{Data: inventoryItem(Volume, "old", "db").Data, Index: 1},
		{Data: inventoryItem(Volume, "now", "db").Data, Index: 1},
		{Data: inventoryItem(Volume, "next", "db").Data, Index: 2, Lasting: true},
	}}
	first := stack.Instance{Service: "db", Index: 1, Mounts: []stack.Mount{{Source: "now"}}}
	cluster := Inventory{
		Objects: []Item{inventoryItem("Service", "db", "db"), inventoryItem("ConfigMap", "c", "")}, Borrowed: []Item{inventoryItem("Secret", "lent", "")},
		Claims: []Item{inventoryItem(Claim, "data", "db")}, Passwords: []Item{inventoryItem("Secret", "key", "")},
	}
	charts := Inventory{Folder: &GitFolder{Path: "apps"}, Releases: []HelmRelease{
		{Item: inventoryItem(Release, "pg", "pg"), HoldsData: true, Deleted: []Item{inventoryItem(Claim, "own", "pg")}, Left: []Item{inventoryItem(Claim, "pg-0", "pg")}},
		{Item: inventoryItem(Release, "flux", "flux"), HoldsData: true, Controlled: true},
		{Item: inventoryItem(Release, "web", "web")},
	}}
	holding := func(inventory Inventory, kind, name string) Inventory {
		inventory.Hold(kind, name, Hold{Reason: "it is in use"})
		return inventory
	}
	for name, c := range map[string]struct {
		inventory         Inventory
		rules             TeardownRules
		shown, done, left string
	}{
		"down keeps the data and the ports": {
			engine, TeardownRules{All: true},
			"remove network net, keep volume a, keep volume b", "remove routes, remove network net", "[a b] [] []",
		},
		"down -v leaves nothing": {
			engine, TeardownRules{All: true, Drop: dropping("a", "b")},
			"remove network net, remove volume a, remove volume b", "remove routes, remove network net, remove volume a, remove volume b, remove notes", "[] [] []",
		},
		"a held volume stays, and the ports with it": {
			holding(engine, Volume, "a"), TeardownRules{All: true, Drop: dropping("a", "b")},
			"remove network net, keep volume a, remove volume b", "remove routes, remove network net, remove volume b", "[] [a] []",
		},
		"another file's services keep what is shared": {
			engine, TeardownRules{All: true, Drop: dropping("b"), Spared: []string{"test"}, KeepNetworks: []string{"net"}},
			"remove volume b, keep volume a", "remove volume b", "[a] [] []",
		},
		"what cannot be listed is not absent": {
			Inventory{Notes: true, Unlisted: []string{"a"}}, TeardownRules{All: true, Drop: dropping("a")}, "", "", "[a] [] []",
		},
		"rm -v takes what its replica had": {
			remembering, TeardownRules{Removals: []ServiceRemoval{{Service: "db", Instances: []stack.Instance{first}, Drop: dropping("old", "now", "next")}}},
			"remove volume old", "", "[] [] []",
		},
		"down lets go of all but a lasting volume": {
			remembering, TeardownRules{All: true, Drop: dropping("old")},
			"remove volume old, keep volume now, keep volume next", "remove anonymous volume old, disown anonymous volume now", "[next] [] []",
		},
		"a password goes after the last claim": {
			cluster, TeardownRules{All: true, Drop: dropping("data", "key"), Removals: []ServiceRemoval{{Service: "db", Whole: true}}},
			"remove ConfigMap c, keep Secret lent, remove claim data, remove Secret key", "disown Secret lent, remove ConfigMap c, remove claim data, remove Secret key", "[] [] []",
		},
		"a held claim keeps its password": {
			holding(cluster, Claim, "data"), TeardownRules{All: true, Drop: dropping("data", "key")},
			"remove Service db, remove ConfigMap c, keep Secret lent, keep claim data, keep Secret key", "disown Secret lent, remove Service db, remove ConfigMap c", "[] [data] []",
		},
		"down keeps the releases with data": {
			charts, TeardownRules{All: true, Removals: []ServiceRemoval{{Service: "web", Whole: true}}},
			"keep release pg, keep release flux, remove release web, remove folder apps", "stop release flux, remove release web", "[] [] [pg flux]",
		},
		"a release goes before its claims": {
			charts, TeardownRules{All: true, Drop: dropping("pg", "own", "pg-0"), Spared: []string{"flux", "web"}},
			"remove release pg, remove claim own, remove claim pg-0", "remove release pg, remove claim pg-0", "[] [] []",
		},
		"a release stays if it would take an unlisted claim": {
			charts, TeardownRules{All: true, Drop: dropping("pg", "pg-0"), Spared: []string{"flux", "web"}}, "keep release pg", "", "[] [] [pg]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := Teardown(c.inventory, c.rules)
			got := []string{summariseSteps(p.Steps), summariseSteps(slices.Concat(p.Stages...)), fmt.Sprint(p.Left.Volumes, p.Left.Held, p.Left.Resources)}
			if want := []string{c.shown, c.done, c.left}; !slices.Equal(got, want) {
				t.Errorf("shown, done and left:\n got %q\nwant %q", got, want)
			}
		})
	}
}

// drawTeardown gives each item a name of its own, and returns all that hold data.
func drawTeardown(r *rand.Rand) (inventory Inventory, rules TeardownRules, data []Item) {
	services, taken := []string{"a", "b", "c"}, []string{}
	draw := func(kind string) (items []Item) {
		for range r.IntN(3) {
			item := inventoryItem(kind, fmt.Sprint(len(data)), services[r.IntN(3)])
			if items, data = append(items, item), append(data, item); r.IntN(4) > 0 {
				taken = append(taken, item.Name)
			}
			if (kind == Volume || kind == Claim) && r.IntN(6) == 0 {
				inventory.Hold(kind, item.Name, Hold{Reason: "it is in use"})
			}
		}
		return items
	}
	inventory.Routes, inventory.Notes = true, true
	inventory.Volumes, inventory.Claims, inventory.Passwords = draw(Volume), draw(Claim), draw("Secret")
	for _, item := range draw(Remembered) {
		inventory.Anonymous = append(inventory.Anonymous, RememberedVolume{Data: item.Data, Lasting: r.IntN(2) == 0})
	}
	for _, item := range draw(Release) {
		release := HelmRelease{Item: item, HoldsData: true, Controlled: r.IntN(2) == 0, Deleted: draw(Claim), Left: draw(Claim)}
		inventory.Releases = append(inventory.Releases, release)
	}
	if rules.All = true; r.IntN(4) > 0 {
		rules.Drop = dropping(taken...)
	}
	if r.IntN(4) == 0 {
		rules.Spared = services[:1]
	}
	return inventory, rules, data
}

func TestATeardownDeletesOnlyWhatItShows(t *testing.T) {
	for seed := range uint64(3000) {
		inventory, rules, data := drawTeardown(rand.New(rand.NewPCG(seed, 0)))
		p, shown := Teardown(inventory, rules), New()
		shown.AddResources(p.Steps...)
		check := func(holds bool, what string) {
			if !holds {
				t.Fatalf("seed %d: %s\nshown: %s\ndone: %s", seed, what, summariseSteps(p.Steps), summariseSteps(slices.Concat(p.Stages...)))
			}
		}
		for _, item := range data {
			check(!slices.Contains(shown.Deletes, item.Deletion) || rules.Drop.Takes(item.Data), "it lists what the rule spares")
		}
		for _, step := range slices.Concat(p.Stages...) {
			_, held := inventory.Holds[Deletion{step.Kind, step.Name}]
			switch {
			case step.Action != Remove, step.Kind == Routes:
			case step.Kind == Notes:
				check(!p.Left.HasData() && rules.Drop != nil && rules.Spared == nil, "it forgets a stack that is not gone")
			default:
				check(step.Deletes != nil && slices.Contains(shown.Deletes, *step.Deletes), "it deletes what it has not listed")
				check(!held, "it deletes what is held")
				check(step.Kind != "Secret" || len(p.Left.Held) == 0 && !slices.ContainsFunc(inventory.Claims, func(claim Item) bool {
					return !slices.Contains(shown.Deletes, claim.Deletion)
				}), "it deletes the password of a claim that stays")
			}
		}
		// An operation goes by the list, and does not ask who holds what.
		stages := len(p.Stages)
		inventory.Holds = nil
		check(len(Teardown(inventory, rules).Stages) == stages, "a hold changes the stages")
		if rules.Drop != nil {
			rules.Drop = func(data Data) bool { return slices.Contains(shown.Deletes, data.Deletion) }
		}
		check(reflect.DeepEqual(Teardown(inventory, rules).Stages, p.Stages), "the operation differs from its plan")
	}
}
