package plan

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

var volumeID = regexp.MustCompile(`vol\d+`)

func describe(p Plan) string {
	var lines []string
	for _, step := range p.Resources {
		lines = append(lines, fmt.Sprintf("%s %s %s: %s", step.Action, step.Kind, step.Name, step.Reason))
	}
	for _, step := range slices.Concat(p.Steps, p.Unchanged) {
		lines = append(lines, fmt.Sprintf("%s %s: %s", step.Action, step.Service, step.Reason))
		if step.Downtime != "" {
			lines = append(lines, step.Downtime)
		}
		lines = append(lines, step.Data...)
	}
	for _, notice := range p.Notices {
		lines = append(lines, notice.String())
	}
	for _, orphan := range p.Orphans {
		lines = append(lines, "orphan "+orphan)
	}
	return volumeID.ReplaceAllString(strings.Join(lines, " | "), "V")
}

const down = " | it is down from its stop until it is ready again"

func TestReasonsDowntimeAndData(t *testing.T) {
	a := func(traits ...trait) *stack.Stack { return stackOf(service("a", traits...)) }
	meddle := func(change func(*stack.Instance)) func(*world) { return func(w *world) { change(w.first("a")) } }
	exit := func(code int) func(*world) {
		return meddle(func(i *stack.Instance) { i.Phase, i.ExitCode = stack.PhaseExited, code })
	}
	foreign := func(differences ...stack.Change) func(*world) {
		return func(w *world) {
			clear(w.records)
			w.first("a").Digest, w.found.Foreign = "", map[string][]stack.Change{w.first("a").ID: differences}
		}
	}
	outdated := func(w *world) { w.found.OutdatedSupervisor, w.first("a").Kind = true, stack.Process }
	edit := env("V", "2")
	exposed := func(s *stack.Service) { s.Sites = map[string]stack.Site{"a": {Host: "a.test", Path: "/"}} }
	fixedPort := func(s *stack.Service) { s.Compose.Ports = []types.ServicePortConfig{{Published: "80"}} }
	allAtOnce := func(s *stack.Service) {
		s.Compose.Deploy = &types.DeployConfig{UpdateConfig: &types.UpdateConfig{Parallelism: new(uint64(0))}}
	}
	for name, test := range map[string]struct {
		// wanted is the same as before unless it is given.
		before, wanted *stack.Stack
		meddle         func(*world)
		options        Options
		want           string
	}{
		"new": {before: stackOf(), wanted: a(network("bridge"), volume("data", "")),
			want: "create network net: it does not exist yet | create volume data: it does not exist yet | create a: it does not exist yet"},
		"exposed":                     {before: a(), wanted: a(exposed), want: "update a: only settings that need no restart changed"},
		"exposed, with --no-recreate": {before: a(), wanted: a(exposed, edit), options: Options{NoRecreate: true}, want: "update a: only settings that need no restart changed"},
		"exposed, and adopted":        {before: a(), wanted: a(exposed), meddle: foreign(), want: "update a: only settings that need no restart changed"},
		"unchanged":                   {before: a(), want: "keep a: nothing changed"},
		"one field":                   {before: a(), wanted: a(edit), want: "update a: environment.V changed" + down},
		"two fields":                  {before: a(), wanted: a(edit, env("W", "")), want: "update a: environment.V and environment.W changed" + down},
		"many fields":                 {before: a(), wanted: a(edit, env("W", ""), env("X", "")), want: "update a: environment.V and 2 more fields changed" + down},
		"image of a rollback": {before: a(), wanted: a(func(s *stack.Service) { s.ImageID = "sha256:2" }), options: Options{Rollback: true},
			want: "update a: that revision had another image behind img" + down},
		"new image": {before: a(), wanted: a(func(s *stack.Service) { s.ImageID = "sha256:2" }), want: "update a: there is a new image behind img" + down},
		"forgotten spec": {before: a(), wanted: a(edit), meddle: func(w *world) { clear(w.earlier) },
			want: "update a: it was made from another definition" + down},
		"settings only": {before: a(), wanted: a(startFirst), want: "update a: only settings that need no restart changed"},
		"scaled":        {before: a(), wanted: a(replicas(3)), want: "scale a: it has 1 replicas and should have 3"},
		"forced":        {before: a(), options: Options{Recreate: []string{"a"}}, want: "replace a: it is recreated on request" + down},
		"no-recreate":   {before: a(), wanted: a(edit), options: Options{NoRecreate: true}, want: "keep a: nothing changed"},
		"no-start": {before: a(), wanted: a(edit), options: Options{NoStart: true},
			want: "update a: environment.V changed | it is stopped and not started again"},

		"removed by hand": {before: a(replicas(2)), meddle: func(w *world) { delete(w.instances, w.first("a").ID) }, want: "create a: 1 of its instances went missing"},
		"altered by hand": {before: a(), meddle: meddle(func(i *stack.Instance) { i.Drift = []stack.Change{{Field: "cpus"}} }), want: "replace a: a-1 was altered by hand" + down},
		"detached by hand": {before: a(network("")), meddle: meddle(func(i *stack.Instance) { i.Networks = nil }),
			want: "replace a: a-1 is not attached to the network net" + down},
		"stopped":                  {before: a(), meddle: meddle(stop), want: "start a: it is stopped"},
		"being stopped":            {before: a(), meddle: meddle(func(i *stack.Instance) { i.Stopped = true }), want: "restart a: it is being stopped" + down},
		"paused":                   {before: a(), meddle: meddle(func(i *stack.Instance) { i.Phase = stack.PhasePaused }), want: "start a: it is paused"},
		"never started":            {before: a(), meddle: meddle(func(i *stack.Instance) { i.Phase = stack.PhaseCreated }), want: "start a: it has not been started"},
		"unstartable":              {before: a(), meddle: meddle(func(i *stack.Instance) { i.Phase, i.Error = stack.PhaseCreated, "x" }), want: "start a: it failed"},
		"crash loop":               {before: a(), meddle: meddle(func(i *stack.Instance) { i.Phase = stack.PhaseRestarting }), want: "restart a: it keeps exiting" + down},
		"crashed":                  {before: a(), meddle: exit(3), want: "start a: it exited with code 3"},
		"ended":                    {before: a(), meddle: exit(0), want: "start a: it has exited"},
		"scale starts nothing old": {before: a(), meddle: meddle(stop), options: Options{OnlyNew: true}, want: "keep a: nothing changed"},

		"unfinished replacement": {before: a(), meddle: meddle(func(i *stack.Instance) { i.Unfinished = true }), want: "replace a: an earlier replacement was not finished, or it was renamed; it gets its own name back"},
		"abandoned update": {before: a(), meddle: func(w *world) { w.upFor(1, a(edit), Options{}) },
			want: "replace a: an earlier update left an instance behind, which goes"},
		"interrupted hooks": {before: stackOf(), wanted: a(hooked), meddle: func(w *world) { w.upFor(2, a(hooked), Options{}) },
			want: "start a: its post_start hooks may not have run"},

		"job, always":            {before: a(job(stack.JobAlways)), want: "run a: it is a job that runs every time"},
		"job, on-change":         {before: a(job(stack.JobOnChange)), want: "keep a: nothing changed"},
		"job, on-change, edited": {before: a(job(stack.JobOnChange)), wanted: a(job(stack.JobOnChange), edit), want: "update a: environment.V changed"},
		"job, on-change, failed": {before: a(job(stack.JobOnChange)), meddle: exit(1), want: "start a: it exited with code 1"},
		"job, once, edited":      {before: a(job(stack.JobOnce)), wanted: a(job(stack.JobOnce), edit), want: "keep a: it has had its one run"},

		"outdated supervisor": {before: a(), meddle: outdated, options: Options{Asked: true},
			want: "replace supervisor shop: another version of tutti started it; its host processes stop first | restart a: its supervisor is replaced" + down},
		"outdated supervisor, unasked":     {before: a(), meddle: outdated, want: "keep a: nothing changed"},
		"outdated supervisor, no-recreate": {before: a(), meddle: outdated, options: Options{Asked: true, NoRecreate: true}, want: "keep a: nothing changed"},
		"outdated supervisor, unselected":  {before: a(), wanted: &stack.Stack{Unselected: []string{"a"}}, meddle: outdated, options: Options{Asked: true}, want: ""},

		"adopted": {before: a(), meddle: foreign(), want: "keep a: another tool started it, and it already matches"},
		"foreign": {before: a(), meddle: foreign(stack.Change{Field: "user"}), want: "update a: another tool started it, and it differs from the file" + down},

		"orphan":     {before: a(), wanted: stackOf(), want: "orphan a"},
		"unselected": {before: a(), wanted: &stack.Stack{Unselected: []string{"a"}}, options: Options{RemoveOrphans: true}, want: ""},
		"one-off":    {before: a(), wanted: stackOf(), meddle: meddle(func(i *stack.Instance) { i.OneOff = true }), options: Options{RemoveOrphans: true}, want: ""},
		"orphan removed": {before: a(volume("", "")), wanted: stackOf(), options: Options{RemoveOrphans: true},
			want: "remove a: it is no longer in the file | the anonymous volume V at /data is left behind"},

		"dependents": {
			before: stackOf(service("a"), service("b", after("a", true)), service("c", after("a", false))),
			wanted: stackOf(service("a", edit), service("b", after("a", true)), service("c", after("a", false))),
			want:   "update a: environment.V changed" + down + " | restart b: it restarts with a" + down + " | keep c: nothing changed"},
		"shared namespace": {before: stackOf(service("a"), service("b", inside("a"))), wanted: stackOf(service("a", edit), service("b", inside("a"))),
			want: "update a: environment.V changed" + down + " | replace b: the container whose namespace or volumes it shares is replaced" + down},

		"in turns":    {before: a(replicas(2), endpoint), wanted: a(replicas(2), endpoint, edit), want: "update a: environment.V changed"},
		"together":    {before: a(replicas(2)), wanted: a(replicas(2), edit), want: "update a: environment.V changed" + down},
		"all at once": {before: a(replicas(2), allAtOnce), wanted: a(replicas(2), allAtOnce, edit), want: "update a: environment.V changed" + down},
		"start-first": {before: a(startFirst), wanted: a(startFirst, edit), want: "update a: environment.V changed"},
		"start-first ruled out": {before: a(startFirst, fixedPort), wanted: a(startFirst, fixedPort, edit),
			want: "update a: environment.V changed" + down + " | services.a.deploy.update_config.order: start-first is ruled out, so the old instance stops first: " +
				"`ports` fixes the host port 80; reach it through x-tutti.endpoints instead"},
		"start-first on a volume": {before: a(startFirst, volume("data", "")), wanted: a(startFirst, volume("data", ""), edit),
			want: "update a: environment.V changed | the old and the new instance both write to /data for a moment, as start-first asks"},

		"anonymous volume": {before: a(volume("", "")), wanted: a(volume("", ""), edit),
			want: "update a: environment.V changed" + down + " | the anonymous volume V at /data moves to the new instance"},
		"anonymous volume renewed": {before: a(volume("", "")), wanted: a(volume("", ""), edit), options: Options{RenewVolumes: true},
			want: "update a: environment.V changed" + down + " | the anonymous volume V at /data is left behind"},
		"volume unmounted": {before: a(volume("data", "")), wanted: a(),
			want: "update a: volume.data.name and 3 more fields changed" + down + " | the volume data is no longer mounted at /data; its data is kept"},
		"volume redefined": {before: a(volume("data", "")), wanted: a(volume("data", "nfs")),
			want: "update a: only settings that need no restart changed | the definition of the volume data changed, but it holds data and stays as it is; `tutti down -v` drops it"},
		"someone else's volume": {before: a(volume("data", "")), meddle: func(w *world) { w.found.Volumes["data"] = Resource{} },
			want: "keep a: nothing changed | the volume data exists but was not made for this project; it is used as it is (say `external: true` if that is meant)"},
		"network redefined": {before: a(network("bridge")), wanted: a(network("macvlan")),
			want: "replace network net: its definition changed | update a: network.default.driver changed" + down},
		"network removed by hand": {before: a(network("")), meddle: func(w *world) { clear(w.found.Networks) },
			want: "create network net: it does not exist yet | replace a: its network net is new" + down},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld().up(test.before, Options{})
			if test.meddle != nil {
				test.meddle(w)
			}
			if test.wanted == nil {
				test.wanted = test.before
			}
			if got := describe(w.plan(test.wanted, test.options)); got != test.want {
				t.Errorf("\n got: %s\nwant: %s", got, test.want)
			}
		})
	}
}

func TestStartAndRestartUseWhatExists(t *testing.T) {
	wanted := stackOf(service("a"), service("gone"), service("job", job(stack.JobOnChange)))
	w := newWorld().up(wanted, Options{})
	delete(w.instances, w.first("gone").ID)
	check := func(p Plan, want ...string) {
		t.Helper()
		var got []string
		for _, step := range p.Steps {
			got = append(got, fmt.Sprint(step.Action, " ", step.Service))
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	check(existing(GoalStart, w.input(wanted, Options{})))
	check(existing(GoalRestart, w.input(wanted, Options{})), "restart a")
	check(existing(GoalRestart, w.input(wanted, Options{}), "job"), "restart a", "restart job")
	check(existing(GoalRestart, w.input(wanted, Options{Resumed: w.first("a").CreatedAt})))
	stop(w.first("a"))
	check(existing(GoalStart, w.input(wanted, Options{})), "start a")
}

func TestMaskedHidesValuesAndLeavesThePlanAlone(t *testing.T) {
	p := newWorld().up(stackOf(service("a")), Options{}).plan(stackOf(service("a", env("KEY", "hunter2"))), Options{})
	if masked := fmt.Sprint(p.Masked()); strings.Contains(masked, "hunter2") || !strings.Contains(fmt.Sprint(p), "hunter2") {
		t.Errorf("masked: %s\nplain: %v", masked, p)
	}
}

func TestARestingReplicaStartsWithANewOne(t *testing.T) {
	w := newWorld().up(stackOf(service("a", job(stack.JobOnChange))), Options{})
	wanted := stackOf(service("a", replicas(2)))
	if again := w.up(wanted, Options{}).plan(wanted, Options{}); !again.Empty() {
		t.Errorf("a second plan has: %s", describe(again))
	}
}
