package triton

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"tutti/internal/target/triton/cloudapi"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func composed(id string, labels ...string) cloudapi.Machine {
	machine := cloudapi.Machine{ID: id, Name: id, State: cloudapi.Running, Tags: map[string]json.RawMessage{}}
	for n := 0; n < len(labels); n += 2 {
		machine.Tags["docker:label:com.docker.compose."+labels[n]] = json.RawMessage(strconv.Quote(labels[n+1]))
	}
	return machine
}

func presentAfter(reports ...cloudapi.Machine) (present []string) {
	f := newFleet("shop")
	for _, report := range reports {
		f.see(report, tagsOf(report))
	}
	for _, m := range f.present() {
		present = append(present, fmt.Sprint(m.ID, " ", m.tags.Index, " ", m.State))
	}
	return present
}

func TestOrderAndRepetitionChangeNothing(t *testing.T) {
	passing := rapid.SampledFrom([]cloudapi.State{cloudapi.Ready, cloudapi.Running, cloudapi.Stopping, cloudapi.Stopped, cloudapi.Offline})
	ends := rapid.SampledFrom([][]cloudapi.State{nil, {cloudapi.Deleted}, {cloudapi.Failed}, {cloudapi.Failed, cloudapi.Deleted}})
	rapid.Check(t, func(t *rapid.T) {
		var reports, finals []cloudapi.Machine
		for n := range rapid.IntRange(1, 6).Draw(t, "machines") {
			machine := composed(fmt.Sprint("m", n), "project", rapid.SampledFrom([]string{"shop", "shop", "other"}).Draw(t, "project"),
				"service", "web", "container-number", rapid.SampledFrom([]string{"1", "2"}).Draw(t, "number"))
			machine.Created = epoch.Add(time.Duration(n) * time.Second)
			for step, state := range slices.Concat([]cloudapi.State{cloudapi.Provisioning}, rapid.SliceOfN(passing, 0, 4).Draw(t, "states"), ends.Draw(t, "end")) {
				machine.State, machine.Updated = state, epoch.Add(time.Duration(step)*time.Minute)
				reports = append(reports, machine)
			}
			finals = append(finals, machine)
		}
		reports = append(reports, rapid.SliceOf(rapid.SampledFrom(reports)).Draw(t, "repeats")...)
		if got, want := presentAfter(rapid.Permutation(reports).Draw(t, "order")...), presentAfter(finals...); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestWhichMachinesBelong(t *testing.T) {
	in := func(machine cloudapi.Machine, state cloudapi.State) cloudapi.Machine {
		machine.State = state
		return machine
	}
	undated := func(machine cloudapi.Machine) cloudapi.Machine {
		machine.State, machine.Updated = cloudapi.Provisioning, epoch
		return machine
	}
	web := func(id string) cloudapi.Machine {
		return composed(id, "project", "shop", "service", "web", "container-number", "1")
	}
	for name, c := range map[string]struct {
		reports []cloudapi.Machine
		want    []string
	}{
		"no service":              {[]cloudapi.Machine{composed("a", "project", "shop")}, nil},
		"labels of an image":      {[]cloudapi.Machine{composed("a", "project", "shop", "service", "web", "version", "2")}, nil},
		"no number":               {[]cloudapi.Machine{composed("a", "project", "shop", "service", "web"), web("b")}, []string{"a 2 running", "b 1 running"}},
		"tags taken off":          {[]cloudapi.Machine{web("a"), composed("a")}, nil},
		"dated by the request":    {[]cloudapi.Machine{undated(web("a")), web("a")}, []string{"a 1 running"}},
		"failed, with tags lost":  {[]cloudapi.Machine{web("a"), in(composed("a"), cloudapi.Failed)}, []string{"a 1 failed"}},
		"failed beside an old":    {[]cloudapi.Machine{web("a"), in(web("b"), cloudapi.Failed)}, []string{"a 1 running", "b 1 failed"}},
		"failed, and made again":  {[]cloudapi.Machine{in(web("a"), cloudapi.Failed), web("b")}, []string{"b 1 running"}},
		"deleted, with tags lost": {[]cloudapi.Machine{web("a"), in(composed("a"), cloudapi.Deleted), web("a")}, nil},
	} {
		if got := presentAfter(c.reports...); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
