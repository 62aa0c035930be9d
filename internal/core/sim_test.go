package core

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"testing"

	"tutti/internal/stack"
)

var (
	simRunCount = flag.Int("sim.runs", 0, "how many seeds TestSimulation tries")
	simFirst    = flag.Int("sim.seed", 1, "the first of them")
)

// simThinning is by how much the runs are thinned out. The race detector makes each several times as slow.
func simThinning() int {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return 7
	}
	return 1
}

// TestSimulation plays a random script for each seed. A seed fixes the script, and how long each call and event takes.
// It cannot fix the order of goroutines that wake at the same moment, so a failure may need -count to come again.
func TestSimulation(t *testing.T) {
	silenceLog(t)
	percent := debug.SetGCPercent(800) // the heap is so small that collecting it would take most of the time
	t.Cleanup(func() { debug.SetGCPercent(percent) })
	runs := cmp.Or(*simRunCount, 1000/simThinning())
	var taken, failures atomic.Int64
	for worker := range runtime.GOMAXPROCS(0) {
		t.Run(fmt.Sprint("worker ", worker), func(t *testing.T) {
			t.Parallel()
			for n := int(taken.Add(1)); n <= runs && failures.Load() < simMostReports; n = int(taken.Add(1)) {
				seed := *simFirst + n - 1
				d := simDice{rand.New(rand.NewPCG(uint64(seed), 0))}
				report := simulate(t, simSetup{seed: seed, cluster: d.oneIn(8), sqlite: d.oneIn(100), badEvents: d.oneIn(2)}, func(s *simulation) {
					s.randomScript(d)
					s.checkOneAtATime()
				})
				if report != "" {
					failures.Add(1)
					t.Errorf("seed %d: %s\nrepeat it with: go test ./internal/core -run TestSimulation -sim.seed=%d -sim.runs=1 -count=20", seed, report, seed)
				}
			}
		})
	}
}

// simMostReports ends the search early, since one error in the core fails many seeds.
const simMostReports = 3

// simShop has a database, a job that fills it, and two replicas that need both.
var simShop = simFile{
	{name: "db", program: simServes, replicas: 1, checked: true, named: true, anonymous: true},
	{name: "seed", program: simCompletes, replicas: 1, job: stack.JobOnce, needs: []string{"db"}},
	{name: "web", program: simServes, replicas: 2, checked: true, needs: []string{"db", "seed"}},
}

// edited returns the file with a new version of every service.
func (f simFile) edited() simFile {
	f = slices.Clone(f)
	for i := range f {
		f[i].version++
	}
	return f
}

// TestKillAfterEveryStep kills the daemon after each transaction and each call of some commands in turn.
func TestKillAfterEveryStep(t *testing.T) {
	silenceLog(t)
	up := func(s *simulation) { s.play(simTurn{Request: s.request(Up)}) }
	for name, prepare := range map[string]func(*simulation) Request{
		"first up":        func(s *simulation) Request { return s.request(Up) },
		"update":          func(s *simulation) Request { up(s); s.setFile(s.file.edited()); return s.request(Up) },
		"rollback":        func(s *simulation) Request { up(s); s.setFile(s.file.edited()); up(s); return s.request(Rollback) },
		"restart":         func(s *simulation) Request { up(s); return s.request(Restart) },
		"stop":            func(s *simulation) Request { up(s); return s.request(Stop) },
		"down":            func(s *simulation) Request { up(s); return s.request(Down) },
		"down after stop": func(s *simulation) Request { up(s); s.play(simTurn{Request: s.request(Stop)}); return s.request(Down) },
		"down -v": func(s *simulation) Request {
			up(s)
			request := s.request(Down)
			request.Volumes = true
			return request
		},
	} {
		for _, cluster := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, cluster=%t", name, cluster), func(t *testing.T) {
				t.Parallel()
				for step, killed := 1, true; killed; step += simThinning() {
					report := simulate(t, simSetup{seed: step, cluster: cluster}, func(s *simulation) {
						s.setFile(simShop)
						killed = s.play(simTurn{Request: prepare(s), killAfter: step, recovery: simRecovery(step % int(simMovesOn))})
						s.endWithUp()
					})
					if report != "" || !killed && step == 1 {
						t.Fatalf("after step %d, killed=%t: %s", step, killed, report)
					}
				}
			})
		}
	}
}
