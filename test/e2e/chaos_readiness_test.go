package e2e

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	readinessTrials = 300
	// trialsAtOnce keeps the trials' networks, three at most each, within the 31 that an engine has by default.
	trialsAtOnce = 8
)

// TestChaosReadiness has tutti and Compose deploy the same generated stacks, and a client judge what each said.
func TestChaosReadiness(t *testing.T) {
	compose := needCompose(t)
	series, err := strconv.ParseUint(cmp.Or(os.Getenv("TUTTI_CHAOS_SEED"), "1"), 10, 32)
	must(t, err)
	seeds, gaps := readinessSeeds(series), knownGaps()
	if !inFullChaos() { // the full run has the machine to itself
		t.Parallel()
		seeds, gaps = quickSeeds(seeds), nil
	}

	// Trials mostly wait, so more of them run at once than -parallel would allow.
	var trials sync.WaitGroup
	slots := make(chan struct{}, trialsAtOnce)
	start := func(name string, trial func(t *testing.T)) {
		slots <- struct{}{}
		trials.Go(func() {
			defer func() { <-slots }()
			t.Run(name, trial)
		})
	}
	var generated, known scoreboard
	for _, name := range slices.Sorted(maps.Keys(gaps)) {
		start("gap="+name, func(t *testing.T) {
			scores, report := runReadinessTrial(t, compose, gaps[name])
			known.add(gaps[name], scores)
			if scores.wrong(composeWait) {
				t.Errorf("this is no gap, since Compose is wrong\n%s", report)
			}
		})
	}
	for _, seed := range seeds {
		start(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s, _ := generateStack(seed)
			scores, report := runReadinessTrial(t, compose, s)
			generated.add(s, scores)
			for _, violation := range scores.violations(s) {
				t.Error(violation)
			}
			if t.Failed() {
				t.Logf("%s\nto repeat this trial: TUTTI_CHAOS_SEED=%d make chaos CHAOS=%s", report, series, t.Name())
			}
		})
	}
	trials.Wait()
	if len(known.trials) > 0 {
		t.Logf("stacks written to show where the periods fall short of Compose:\n\n%s", known.table())
	}
	t.Logf("generated stacks:\n\n%s", generated.table())
}

func readinessSeeds(series uint64) (seeds []uint64) {
	for number := range uint64(readinessTrials) {
		seeds = append(seeds, 1000*series+number)
	}
	return seeds
}

// quickSeeds picks the first cheap stack with each of three faults.
func quickSeeds(seeds []uint64) (quick []uint64) {
	wanted := map[readinessFault]bool{noFault: true, slowStart: true, crashAfterReady: true}
	for _, seed := range seeds {
		s, fault := generateStack(seed)
		cheap := s.Replicas == 1 && !s.Busy && !s.PlainUp && !s.crashLoops() && s.Start <= 3*time.Second && s.Interval <= 5*time.Second
		// With no fault, only an update behind nginx has something to get wrong.
		if wanted[fault] && cheap && (fault != noFault || s.Update && s.Nginx) {
			delete(wanted, fault)
			quick = append(quick, seed)
		}
	}
	return quick
}

// runReadinessTrial gives each tool a project of its own, and runs them side by side.
func runReadinessTrial(t *testing.T, compose []string, s readinessStack) (scores trialScores, report string) {
	controlPort := freePort(t)
	control := sync.OnceValues(func() (complaint, err error) { return watchControl(s, uniqueName("control"), controlPort) })
	tools := []readinessTool{tuttiWait, composeWait}
	if s.PlainUp {
		tools = append(tools, tuttiPlain)
	}
	runs := make([]readinessRun, len(tools))
	var all sync.WaitGroup
	for i, tool := range tools {
		runs[i] = readinessRun{tool: tool, stack: s, compose: compose, control: control}
		all.Go(func() { t.Run(string(tool), runs[i].run) })
	}
	all.Wait()
	scores, report = trialScores{}, fmt.Sprintf("%+v\n", s)
	for _, run := range runs {
		scores[run.tool] = run.score
		report += fmt.Sprintf("\n===== %s: %s\n%s", run.tool, cmp.Or(run.score, "no score"), run.report)
	}
	t.Logf("%v", scores)
	return scores, report
}

func uniqueName(prefix string) string { return prefix + strings.ToLower(rand.Text()[:9]) }

// readinessRun is one tool's part in a trial.
type readinessRun struct {
	tool    readinessTool
	stack   readinessStack
	compose []string
	control func() (complaint, err error)

	score  readinessScore
	report string
}

func (r *readinessRun) run(t *testing.T) {
	s, p, port := r.stack, r.newProject(t), freePort(t)
	// Versions carry the project's name, since a port that a crash frees can go to another trial.
	old, wanted := p.name+"-1", p.name+"-2"
	p.write("site.conf", nginxSite)
	if s.Update {
		r.up(p, s.sound().file(p.name, old, port)).exits(0)
		eventually(t, func() error { return stillServes(stackURLs(p, s, port), s, old) })
	}
	saidUp := r.up(p, s.file(p.name, wanted, port)).code == 0
	returned := time.Now()

	// Compose ignores the order. A fault outside the periods may show when the old instances are rightly gone.
	if !saidUp && r.tool != composeWait && s.Update && s.Order == "start-first" && s.withinPeriods(r.tool == tuttiWait) {
		if err := stillServes(stackURLs(p, s, port), s, old); err != nil {
			t.Errorf("after a failed start-first update the old version does not serve: %v", err)
		}
	}
	var complaint error
	switch {
	case saidUp:
		complaint = s.expectation(wanted, returned).watch(stackURLs(p, s, port))
		r.report += fmt.Sprintf("--- the client's complaint about the stack: %v\n", complaint)
	case !s.brokenCheck():
		var err error
		complaint, err = r.control()
		must(t, err)
		r.report += fmt.Sprintf("--- the client's complaint about the server under the engine alone: %v\n", complaint)
	}
	r.score = scoreVerdict(saidUp, s.brokenCheck(), complaint)
}

func (r *readinessRun) newProject(t *testing.T) *project {
	if r.tool != composeWait {
		return newDockerProject(t)
	}
	p := &project{t: t, name: uniqueName("c"), dir: t.TempDir(), containers: true}
	t.Cleanup(func() { r.runCompose(p, "down", "-v", "-t", "0").exits(0) })
	return p
}

func (r *readinessRun) runCompose(p *project, args ...string) result {
	return p.startCommand(p.command(r.compose[0], slices.Concat(r.compose[1:], []string{"-p", p.name}, args)...)).wait()
}

func (r *readinessRun) up(p *project, file string) (ended result) {
	p.write("compose.yaml", file)
	r.report += "--- compose.yaml\n" + file
	args, began := []string{"up", "-d"}, time.Now()
	if r.tool != tuttiPlain {
		args = append(args, "--wait")
	}
	switch {
	case r.tool == composeWait:
		// Compose can wait for ever on a crash loop. The limit turns that into a true failure.
		ended = r.runCompose(p, append(args, "--wait-timeout", "60")...)
	case r.stack.Rollback == rollbackByFlag:
		ended = p.try(append(args, "--rollback-on-failure")...)
	default:
		ended = p.try(args...)
	}
	r.report += fmt.Sprintf("--- after %.1f s, %s", time.Since(began).Seconds(), ended)
	return ended
}
