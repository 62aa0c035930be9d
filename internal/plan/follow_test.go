package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"
	"pgregory.net/rapid"

	"tutti/internal/stack"
)

func command(words ...string) trait { return func(s *stack.Service) { s.Compose.Command = words } }

// only selects some services of a stack.
func only(whole *stack.Stack, names ...string) *stack.Stack {
	part := stackOf()
	for name, service := range whole.Services {
		if slices.Contains(names, name) {
			part.Services[name] = service
		} else {
			part.Unselected = append(part.Unselected, name)
		}
	}
	return part
}

func TestCallersFollowAnAddress(t *testing.T) {
	net, edit, calls := network(""), env("V", "2"), after("api", false)
	const updated, restarted = "update api: environment.V changed", " | restart c: it may hold an old address of api" + down
	relayed := func(s *stack.Service) { s.Relayed = true }
	elsewhere := func(s *stack.Service) {
		s.Compose.Networks, s.Networks = map[string]*types.ServiceNetworkConfig{"far": nil}, map[string]types.NetworkConfig{"far": {Name: "far"}}
	}
	for name, test := range map[string]struct {
		api, change, caller []trait
		want                string
	}{
		"by depends_on":    {[]trait{startFirst}, []trait{edit}, []trait{calls}, updated + restarted},
		"by a variable":    {[]trait{startFirst}, []trait{edit}, []trait{env("URL", "http://api/v1")}, updated + restarted},
		"by its program":   {[]trait{startFirst}, []trait{edit}, []trait{command("haproxy", "-W")}, updated + restarted},
		"no sign":          {[]trait{startFirst}, []trait{edit}, []trait{env("POSTGRES_DB", "api")}, updated},
		"its dependency":   {[]trait{startFirst, after("c", false)}, []trait{edit}, []trait{env("URL", "api:80")}, updated},
		"another network":  {[]trait{startFirst}, []trait{edit}, []trait{calls, elsewhere}, updated},
		"behind a relay":   {[]trait{startFirst, relayed}, []trait{edit}, []trait{calls}, updated},
		"stop-first":       {nil, []trait{edit}, []trait{calls}, updated + down + "; if it comes back at another address, that restarts c"},
		"fewer replicas":   {[]trait{replicas(2)}, []trait{replicas(1)}, []trait{calls}, "scale api: it has 2 replicas and should have 1"},
		"fewer, for proxy": {[]trait{replicas(2)}, []trait{replicas(1)}, []trait{command("haproxy")}, "scale api: it has 2 replicas and should have 1" + restarted},
		"nginx": {[]trait{startFirst}, []trait{edit}, []trait{command("sh", "-c", "setup && /usr/sbin/nginx")},
			updated + " | c: its nginx is reloaded, since the addresses of api change"},
	} {
		t.Run(name, func(t *testing.T) {
			caller, api := service("c", append([]trait{net}, test.caller...)...), append([]trait{net}, test.api...)
			w := newWorld().up(stackOf(service("api", api...), caller), Options{})
			wanted := stackOf(service("api", append(api, test.change...)...), caller)
			for _, selection := range []*stack.Stack{wanted, only(wanted, "api")} {
				p := w.plan(selection, Options{})
				p.Unchanged = nil
				if got := describe(p); got != test.want {
					t.Errorf("for %v\n got: %s\nwant: %s", selection.Names(), got, test.want)
				}
			}
		})
	}
}

func TestACallerThatWasLeftWithAnOldAddressRestarts(t *testing.T) {
	wanted := stackOf(service("api", network("")), service("c", network(""), after("api", false)), service("other", network("")))
	w := newWorld().up(wanted, Options{})
	w.found.Stale = map[string][]string{w.first("c").ID: {"api"}, w.first("other").ID: {"api"}}
	if p := w.plan(wanted, Options{}); len(p.Steps) != 1 || p.Steps[0].Service != "c" || !slices.Equal(p.Steps[0].Follows, []string{"api"}) {
		t.Errorf("got %s", describe(p))
	}
}

func TestCallersOfAHeadlessServiceRollAfterIt(t *testing.T) {
	rendered := func(clusterIP string) trait {
		return func(s *stack.Service) {
			s.Rendering = &stack.Rendering{Objects: `[{"metadata": {"name": "api"}, "spec": {"clusterIP": "` + clusterIP + `"}}]`}
		}
	}
	mentions := env("URL", "http://api:8080")
	for name, test := range map[string]struct {
		api, caller        trait
		rolls, interrupted bool
		want               bool
	}{
		"headless":           {api: rendered("None"), caller: mentions, rolls: true, want: true},
		"with a port":        {api: rendered(""), caller: mentions, rolls: true},
		"only ordered":       {api: rendered("None"), caller: after("api", false), rolls: true},
		"unchanged":          {api: rendered("None"), caller: mentions},
		"after interruption": {api: rendered("None"), caller: mentions, interrupted: true, want: true},
	} {
		wanted, w := stackOf(service("api", test.api), service("c", test.caller)), newWorld()
		w.found.Cluster = &ClusterObservation{Services: map[string]WorkloadState{}}
		for _, s := range []*stack.Service{wanted.Services["c"], wanted.Services["api"]} {
			pod := w.instances[w.create(s, Step{}, Slot{Index: 1})]
			pod.Phase, pod.StartedAt = stack.PhaseRunning, w.now()
			w.records[s.Name] = stack.Record{Spec: s, Digest: s.Digest(), Pending: test.interrupted && s.Name == "c"}
			w.found.Cluster.Services[s.Name] = WorkloadState{Workload: &stack.Workload{Service: s.Name, Digest: s.Digest(), Replicas: 1, Ready: 1}, Rolls: true}
		}
		if test.rolls {
			w.found.Cluster.Services["api"].Workload.Digest = "earlier"
		}
		p := w.plan(wanted, Options{})
		if slices.ContainsFunc(p.Steps, func(s Step) bool {
			return s.Service == "c" && s.Order.Renew && slices.Equal(s.Follows, []string{"api"})
		}) != test.want {
			t.Errorf("%s: %s", name, describe(p))
		}
	}
}

func TestOnlyAnUpThatWasAskedForRunsAOneShotAgain(t *testing.T) {
	wanted := stackOf(service("a"))
	w := newWorld().up(wanted, Options{})
	record := w.records["a"]
	w.first("a").Phase, record.Completed = stack.PhaseExited, record.Digest
	w.records["a"] = record
	for _, options := range []Options{{Asked: true}, {}, {Rollback: true}, {OnlyNew: true, NoRecreate: true}} {
		if p := w.plan(wanted, options); p.Empty() == options.Asked {
			t.Errorf("with %+v: %s", options, describe(p))
		}
	}
}

// Whatever is selected, and whoever has restarted a host, no running instance is left in a namespace that its host has left.
func TestSharersEndUpWithTheirHosts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shares := func(host string) trait {
			return func(s *stack.Service) {
				s.Compose.NetworkMode = types.ServicePrefix + host
				after(host, rapid.Bool().Draw(t, "restart"))(s)
			}
		}
		b, c := service("b", shares("a")), service("c", shares(pick(t, "host", "a", "b")))
		w := newWorld().up(stackOf(service("a", network("")), b, c), Options{})
		switch host := w.first(pick(t, "meddled", "a", "b")); pick(t, "meddling", "none", "restart", "stop") {
		case "restart":
			host.StartedAt = w.now()
		case "stop":
			stop(w.first("a"))
		}
		wanted := stackOf(service("a", network(""), pick(t, "edit", network(""), env("V", "2"))), b, c)
		w.up(only(wanted, wanted.Names()[:rapid.IntRange(2, 3).Draw(t, "selected")]...), Options{})
		w.up(only(stackOf(service("a", network(""), pick(t, "again", env("V", "2"), env("V", "3"))), b, c), "a"), Options{})
		for _, i := range w.observe() {
			for _, id := range i.Joined {
				if host := w.instances[id]; host == nil || host.StartedAt.After(i.StartedAt) || !i.Live() {
					t.Fatalf("%+v is cut off from %+v", i, host)
				}
			}
		}
	})
}

func TestNoStepWaitsForItself(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := []string{"a", "b", "c", "d"}
		wanted := stackOf()
		for i, name := range names {
			s := service(name, network(""), startFirst, env("URL", "http://"+pick(t, "mention", names...)), command(pick(t, "program", "app", "haproxy", "nginx")))
			if dependency := pick(t, "dependency", names...); slices.Index(names, dependency) < i {
				after(dependency, false)(s)
			}
			wanted.Services[name] = s
		}
		w, edges := newWorld().up(wanted, Options{}), map[string][]string{}
		for _, step := range w.plan(wanted, Options{Recreate: rapid.SliceOf(rapid.SampledFrom(names)).Draw(t, "recreated")}).All() {
			edges[step.Service] = slices.Concat(step.Follows, wanted.Services[step.Service].Dependencies())
		}
		if _, cycle := stack.Order(names, func(name string) []string { return edges[name] }); cycle != nil {
			t.Fatal(strings.Join(cycle, " waits for "))
		}
	})
}
