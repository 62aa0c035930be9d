package core

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
	"tutti/internal/target/fake"
)

// The programs of the simulated services. The last four are faulty.
const (
	simServes    = "serves"
	simSlow      = "starts-slowly"
	simCompletes = "completes"
	simFails     = "fails"
	simCrashes   = "crashes"
	simCrashLate = "crashes-late"
	simSick      = "never-ready"
)

var simPrograms = map[string]fake.Behaviour{
	simServes:    {ReadyAfter: 130 * time.Millisecond, StopsIn: 30 * time.Millisecond},
	simSlow:      {ReadyAfter: 2300 * time.Millisecond, StopsIn: 900 * time.Millisecond},
	simCompletes: {ExitsAfter: 310 * time.Millisecond, StopsIn: 10 * time.Millisecond},
	simFails:     {ExitsAfter: 170 * time.Millisecond, ExitCode: 1},
	simCrashes:   {ExitsAfter: 230 * time.Millisecond, ExitCode: 1},
	simCrashLate: {ReadyAfter: 130 * time.Millisecond, ExitsAfter: 1700 * time.Millisecond, ExitCode: 1},
	simSick:      {StopsIn: 30 * time.Millisecond},
}

func simProgram(spec *stack.Service) string { return spec.Compose.Command[0] }

func simBehaviour(spec *stack.Service) fake.Behaviour { return simPrograms[simProgram(spec)] }

func simFaulty(spec *stack.Service) bool {
	return !slices.Contains([]string{simServes, simSlow, simCompletes}, simProgram(spec))
}

// simService is an entry of a Compose file.
type simService struct {
	name, program string
	// version grows with each edit that needs new instances.
	version, replicas int
	job               stack.JobMode
	// needs names earlier services.
	needs                               []string
	checked, restarts, follows, heals   bool
	named, external, anonymous, deleted bool
	update                              *types.UpdateConfig
}

// simFile is a Compose file. A service that has left it stays as deleted.
type simFile []simService

var simProject = stack.Project{Name: "shop", Dir: "/dev/null/shop", Files: []string{"/dev/null/shop/compose.yaml"}}

func (e simService) String() string {
	words := []string{fmt.Sprintf("%s: %d x %s v%d", e.name, e.replicas, e.program, e.version)}
	for word, set := range map[string]bool{
		"job=" + string(e.job): e.job != "", "needs=" + strings.Join(e.needs, ","): len(e.needs) > 0, "healthcheck": e.checked, "restart=always": e.restarts,
		"restarts-with-needs": e.follows, "heal": e.heals, "volume": e.named, "external": e.external, "anonymous-volume": e.anonymous, "DELETED": e.deleted,
	} {
		if set {
			words = append(words, word)
		}
	}
	if slices.Sort(words[1:]); e.update != nil {
		words = append(words, fmt.Sprintf("update=%s,%d,%s", e.update.Order, stack.Value(e.update.Parallelism), time.Duration(e.update.Delay)))
	}
	return "\n             " + strings.Join(words, " ")
}

func (f simFile) entry(name string) simService {
	if i := slices.IndexFunc(f, func(e simService) bool { return e.name == name }); i >= 0 {
		return f[i]
	}
	return simService{deleted: true}
}

func (f simFile) names() (names []string) {
	for _, e := range f {
		if !e.deleted {
			names = append(names, e.name)
		}
	}
	return names
}

func (f simFile) spec(e simService) *stack.Service {
	s := &stack.Service{Name: e.name, Image: "image", Networks: map[string]types.NetworkConfig{"default": {Name: "shop_default"}}}
	c := &s.Compose
	c.Name, c.Image, c.Command, c.Scale, s.Tutti.Job = e.name, s.Image, []string{e.program, fmt.Sprint(e.version)}, &e.replicas, e.job
	c.Networks, c.DependsOn = map[string]*types.ServiceNetworkConfig{"default": nil}, types.DependsOnConfig{}
	for _, name := range e.needs {
		how := types.ServiceDependency{Condition: types.ServiceConditionStarted, Required: true, Restart: e.follows}
		if needed := f.entry(name); needed.deleted {
			continue
		} else if needed.job != "" {
			how.Condition = types.ServiceConditionCompletedSuccessfully
		} else if needed.checked {
			how.Condition = types.ServiceConditionHealthy
		}
		c.DependsOn[name] = how
	}
	if s.Tutti.Heal = e.heals; e.checked {
		c.HealthCheck = &types.HealthCheckConfig{Test: []string{"CMD", "check"}, Interval: new(types.Duration(time.Second))}
	}
	if e.restarts {
		c.Restart = types.RestartPolicyUnlessStopped
	}
	if e.update != nil {
		c.Deploy = &types.DeployConfig{UpdateConfig: e.update}
	}
	if e.named {
		s.Volumes = map[string]types.VolumeConfig{e.name: {Name: "shop_" + e.name, External: types.External(e.external)}}
		c.Volumes = append(c.Volumes, types.ServiceVolumeConfig{Type: types.VolumeTypeVolume, Source: e.name, Target: "/data"})
	}
	if e.anonymous {
		c.Volumes = append(c.Volumes, types.ServiceVolumeConfig{Type: types.VolumeTypeVolume, Target: "/cache"})
	}
	return s
}

// load reads the file as `up` does for some services, of which none means all.
func (f simFile) load(cluster, noDeps bool, services ...string) *stack.Stack {
	selected := stack.Reach(services, func(name string) []string {
		if noDeps {
			return nil
		}
		return slices.DeleteFunc(slices.Clone(f.entry(name).needs), func(name string) bool { return f.entry(name).deleted })
	})
	loaded := &stack.Stack{Project: simProject, Services: map[string]*stack.Service{}}
	for _, name := range f.names() {
		if len(services) > 0 && !selected[name] {
			loaded.Unselected = append(loaded.Unselected, name)
		} else if loaded.Services[name] = f.spec(f.entry(name)); cluster {
			loaded.Services[name].Rendering, loaded.Away = &stack.Rendering{}, &stack.Away{}
		}
	}
	return loaded
}

func (f simFile) declarations() stack.Declarations {
	declared := stack.Declarations{Services: f.names()}
	for _, e := range f {
		if e.named && !e.deleted && e.external {
			declared.External = append(declared.External, "shop_"+e.name)
		} else if e.named && !e.deleted {
			declared.Volumes = append(declared.Volumes, "shop_"+e.name)
		}
	}
	return declared
}

// simDice makes the choices of a run's script.
type simDice struct{ *rand.Rand }

func (d simDice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d simDice) upTo(longest time.Duration) time.Duration {
	// Most of an operation happens early on.
	return time.Duration(d.Int64N(int64(longest) >> d.IntN(6)))
}

func simPick[T any](d simDice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d simDice) file(cluster bool) (f simFile) {
	for _, name := range []string{"a", "b", "c", "d"}[:simPick(d, 1, 2, 2, 2, 3, 3, 4)] {
		e := simService{name: name, program: simCompletes, replicas: 1, named: d.oneIn(3), anonymous: d.oneIn(3) && !cluster, follows: d.oneIn(5)}
		if e.job = simPick(d, "", "", "", "", "", "", stack.JobAlways, stack.JobOnChange, stack.JobOnce, stack.JobOnce); e.job == "" {
			e.program, e.replicas, e.checked, e.restarts = simPick(d, simServes, simServes, simSlow), simPick(d, 1, 1, 1, 2, 2, 3), !d.oneIn(3), d.oneIn(3)
		}
		if e.heals = e.job == "" && d.oneIn(4); e.job == "" && d.oneIn(3) {
			e.update = &types.UpdateConfig{
				Order: simPick(d, "start-first", "stop-first"), Parallelism: new(simPick[uint64](d, 0, 1, 2)), Delay: types.Duration(simPick(d, 0, time.Second)),
			}
		}
		for _, earlier := range f {
			if d.oneIn(2) {
				e.needs = append(e.needs, earlier.name)
			}
		}
		f = append(f, e)
	}
	return f
}

// edit returns the file with one service changed.
func (d simDice) edit(f simFile) simFile {
	f = slices.Clone(f)
	e := &f[d.IntN(len(f))]
	switch choice := d.IntN(12); {
	case e.deleted:
		e.deleted = false
		return f
	case choice == 0 && len(f.names()) > 1 && e.job != stack.JobOnce: // which would be a new job when it came back
		e.deleted = true
		return f
	case choice <= 2 && e.job == "":
		e.replicas = 1 + d.IntN(3)
		return f
	case choice == 3 && e.named && d.oneIn(2):
		e.external = !e.external
	case choice == 3:
		e.named, e.external = !e.named, false
	case choice <= 6 && e.job != "":
		e.program = simFails
	case choice <= 6:
		if e.program = simPick(d, simCrashes, simCrashLate, simSick); !e.checked && e.program == simSick {
			e.program = simCrashes
		}
	default:
		*e = e.fixed()
	}
	e.version++
	return f
}

func (e simService) fixed() simService {
	if e.job != "" {
		e.program = simCompletes
	} else if e.program != simSlow {
		e.program = simServes
	}
	return e
}
