package core

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"tutti/internal/stack"
	"tutti/internal/target/fake"
)

// expectLeft compares the services that have instances, and the named volumes.
func (s *simulation) expectLeft(want string) {
	unlock := s.lock()
	services := map[string]bool{}
	for _, instance := range s.world.Instances {
		services[instance.Spec.Name] = true
	}
	volumes := slices.DeleteFunc(slices.Sorted(maps.Keys(s.world.Volumes)), func(name string) bool { return strings.HasPrefix(name, "#") })
	unlock()
	got := strings.Join(slices.Concat(slices.Sorted(maps.Keys(services)), volumes), " ")
	s.expect(got == want, "left are %q, and not %q", got, want)
}

func TestDownOfAServiceTakesOnlyWhatIsItsOwn(t *testing.T) {
	file := simFile{
		{name: "db", program: simServes, replicas: 1, named: true},
		{name: "seed", program: simCompletes, replicas: 1, job: stack.JobOnce, needs: []string{"db"}},
		{name: "web", program: simServes, replicas: 1, named: true, needs: []string{"db"}},
	}
	for _, c := range []struct {
		name, left      string
		volumes, reruns bool
		mounts          map[string][]string
		// seedNeeds is what seed depends on besides db.
		seedNeeds []string
		stateless bool
	}{
		{name: "its data stays", left: "seed web shop_db shop_web"},
		{name: "-v takes its data, and the job that filled it", volumes: true, left: "web shop_web", reruns: true},
		{name: "-v spares what another service mounts", volumes: true, mounts: map[string][]string{"backup": {"shop_db"}}, left: "seed web shop_db shop_web"},
		{name: "-v leaves a job done if the service has no data", volumes: true, stateless: true, left: "seed web shop_web"},
		{name: "-v leaves a job done if some of its data stays", volumes: true, seedNeeds: []string{"web"}, left: "seed web shop_web"},
	} {
		file := slices.Clone(file)
		file[0].named, file[1].needs = !c.stateless, slices.Concat(c.seedNeeds, []string{"db"})
		for _, cluster := range []bool{false, true} {
			t.Run(fmt.Sprint(c.name, ", cluster=", cluster), func(t *testing.T) {
				simCase(t, simSetup{cluster: cluster}, func(s *simulation) {
					s.setFile(file)
					s.play(simTurn{Request: s.request(Up)})
					down, declared := s.request(Down, "db"), file.declarations()
					declared.Services, declared.Mounts = append(declared.Services, "backup"), c.mounts
					down.Volumes, down.File, down.Declared = c.volumes, &simProject, &declared
					s.play(simTurn{Request: down})
					s.expectLeft(c.left)
					up := s.request(Up)
					s.play(simTurn{Request: up})
					s.expect(s.called(up.ID, fake.Start, "seed") == c.reruns, "whether seed ran again is not %t", c.reruns)
					s.expect(!s.called(up.ID, fake.Start, "web"), "web was started anew")
				})
			})
		}
	}
}
