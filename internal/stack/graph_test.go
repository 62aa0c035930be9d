package stack

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestOrderGivesAnOrderOrARealCycle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.Permutation([]string{"a", "b", "c", "d", "e"}).Draw(t, "names")
		edges := map[string][]string{}
		for _, name := range names {
			edges[name] = rapid.SliceOfN(rapid.SampledFrom(append([]string{"outside", "elsewhere"}, names...)), 0, 2).Draw(t, name)
		}
		order, cycle := Order(names, func(name string) []string { return edges[name] })
		if cycle != nil {
			for i := range cycle[1:] {
				if !slices.Contains(edges[cycle[i]], cycle[i+1]) {
					t.Fatalf("%v is no path", cycle)
				}
			}
			if len(cycle) < 2 || cycle[0] != cycle[len(cycle)-1] {
				t.Fatalf("%v is no cycle", cycle)
			}
			return
		}
		for i, name := range order {
			for _, dependency := range edges[name] {
				if slices.Contains(order[i:], dependency) {
					t.Fatalf("%s comes before %s in %v", name, dependency, order)
				}
			}
		}
		if slices.Sort(order); !slices.Equal(order, slices.Sorted(slices.Values(names))) {
			t.Fatalf("the order holds %v", order)
		}
	})
}

// In layers of two, the number of paths doubles with each layer.
func TestGraphWalksVisitEachServiceOnce(t *testing.T) {
	names, edges := []string{"0a", "0b"}, map[string][]string{}
	for layer := 1; layer < 100; layer++ {
		below := slices.Clone(names[len(names)-2:])
		for _, side := range []string{"a", "b"} {
			name := fmt.Sprint(layer, side)
			names, edges[name] = append(names, name), below
		}
	}
	asked := map[string]bool{}
	once := func(name string) []string {
		if asked[name] {
			t.Fatalf("%s was visited twice", name)
		}
		asked[name] = true
		return edges[name]
	}
	Order(names, once)
	clear(asked)
	if reached := Reach([]string{"99a"}, once); len(reached) != len(names)-1 || reached["99b"] {
		t.Errorf("reached %d of %d", len(reached), len(names))
	}
}
