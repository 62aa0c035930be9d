package cluster

import (
	"maps"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// A watch, listings and the answers to writes each come at their own pace. No object may go back in time, and all
// must end as the server has them.
func TestCopiesNeverGoBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type event struct {
			object  Object
			removed bool
		}
		var events []event
		states := []map[string]Object{{}}
		for _, name := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 1, 20).Draw(t, "names") {
			o, state := Secrets.New(), maps.Clone(states[len(states)-1])
			o.SetName(name)
			o.SetResourceVersion(strconv.Itoa(len(states)))
			removed := state[name] != nil && rapid.Bool().Draw(t, "removed")
			if state[name] = o; removed {
				delete(state, name)
			}
			events, states = append(events, event{o, removed}), append(states, state)
		}

		s := &shelf{objects: map[string]Object{}, gone: map[string]uint64{}}
		// known holds, for each name, the newest version that anything has told of.
		known := map[string]int{}
		for watched := 0; watched < len(events); {
			at := rapid.IntRange(1, len(events)).Draw(t, "version")
			switch source := rapid.SampledFrom([]string{"watch", "listing", "answer"}).Draw(t, "source"); {
			case source == "listing":
				s.replace(slices.Collect(maps.Values(states[at])), uint64(at))
				for _, name := range []string{"a", "b", "c"} {
					known[name] = max(known[name], at)
				}
			case source == "watch":
				watched++
				at = watched
				fallthrough
			case !events[at-1].removed:
				e := events[at-1]
				s.put(e.object, e.removed)
				known[e.object.GetName()] = max(known[e.object.GetName()], at)
			}
			for name, version := range known {
				if s.objects[name] != states[version][name] {
					t.Fatalf("%s is %v, though version %d has been seen", name, s.objects[name], version)
				}
			}
		}
		if !maps.Equal(s.objects, states[len(events)]) {
			t.Fatalf("ended with %v, want %v", s.objects, states[len(events)])
		}
	})
}
