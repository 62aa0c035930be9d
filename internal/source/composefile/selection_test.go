package composefile

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tutti/internal/stack"
)

const profiled = `services:
  db: {image: postgres, volumes: [data:/d]}
  web:
    build: .
    networks: [front]
    depends_on: {db: {condition: service_started}, trace: {condition: service_started, required: false}}
  trace: {image: jaeger, profiles: [debug]}
  shell: {image: busybox, profiles: [tools], depends_on: [seed], volumes: [shared:/s]}
  seed: {image: busybox, profiles: [tools]}
  lint: {image: busybox, profiles: [tools]}
networks: {front: , back: }
volumes: {data: , spare: {name: kept}, shared: {external: true}}
`

func TestSelection(t *testing.T) {
	enter(t, only(profiled))
	cases := []struct {
		name      string
		options   Options
		selection Selection
		want      string
	}{
		{"default", Options{}, Selection{}, "db[] web[db]"},
		{"profile", Options{Profiles: []string{"debug"}}, Selection{}, "db[] trace[] web[db trace]"},
		{"COMPOSE_PROFILES", Options{Environ: []string{"COMPOSE_PROFILES=x, debug"}}, Selection{}, "db[] trace[] web[db trace]"},
		{"named", Options{}, Selection{Services: []string{"web"}}, "db[] web[db]"},
		{"no dependencies", Options{}, Selection{Services: []string{"web"}, NoDeps: true}, "web[db]"},
		{"named in a profile", Options{}, Selection{Services: []string{"shell"}}, "seed[] shell[seed]"},
		{"all profiles", Options{}, Selection{AllProfiles: true}, "db[] lint[] seed[] shell[seed] trace[] web[db trace]"},
	}
	for _, c := range cases {
		s, err := loadStack(t, c.options, c.selection)
		must(t, err)
		var got []string
		for _, name := range s.Names() {
			got = append(got, fmt.Sprint(name, "[", strings.Join(s.Services[name].Dependencies(), " "), "]"))
		}
		equal(t, c.name, strings.Join(got, " "), c.want)
		equal(t, c.name+": all", slices.Sorted(slices.Values(append(s.Names(), s.Unselected...))), []string{"db", "lint", "seed", "shell", "trace", "web"})
	}
	_, err := loadStack(t, Options{}, Selection{Services: []string{"wbe"}})
	equal(t, "unknown service", inputMessage(t, err), `no such service: wbe; did you mean "web"?`)
}

func TestList(t *testing.T) {
	enter(t, only(profiled))
	l, err := Load(t.Context(), Options{Profiles: []string{"debug"}, Compatibility: true}, Selection{})
	must(t, err)
	for kind, want := range map[string]string{
		"services": "db trace web", "volumes": "data", "networks": "default front", "profiles": "debug tools", "images": "postgres jaeger shop_web",
	} {
		equal(t, kind, strings.Join(l.List(kind), " "), want)
	}
	equal(t, "external", l.Declared().External, []string{"shared"})
	equal(t, "declared", l.Declared().Volumes, []string{"kept", "shop_data"})
}

func TestACycleIsReportedExactlyWhenThereIsOne(t *testing.T) {
	enter(t, nil)
	names := []string{"a", "b", "c", "d", "e"}
	rapid.Check(t, func(rt *rapid.T) {
		edges, file := map[string][]string{}, "services:\n"
		for _, name := range names {
			edges[name] = rapid.SliceOfNDistinct(rapid.SampledFrom(names), 0, rapid.IntRange(0, 2).Draw(rt, "most"), rapid.ID).Draw(rt, name)
			file += fmt.Sprintf("  %s: {image: x, depends_on: [%s]}\n", name, strings.Join(edges[name], ", "))
		}
		write(rt, only(file))
		cyclic := slices.ContainsFunc(names, func(name string) bool {
			return stack.Reach(edges[name], func(from string) []string { return edges[from] })[name]
		})
		_, err := loadStack(t, Options{}, Selection{})
		equal(rt, "refused", err != nil, cyclic)
		if !cyclic {
			return
		}
		_, listed, _ := strings.Cut(inputMessage(rt, err), "dependency cycle: ")
		listed, _, _ = strings.Cut(listed, ";")
		members := strings.Split(listed, " -> ")
		equal(rt, "ends", members[len(members)-1], members[0])
		for i, member := range members[1:] {
			equal(rt, "a real link", slices.Contains(edges[members[i]], member), true)
		}
	})
}
