package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

type readinessFault string

const (
	noFault          readinessFault = "none"
	slowStart        readinessFault = "slow start"
	crashBeforeReady readinessFault = "crash before ready"
	crashThenRecover readinessFault = "crash in the first runs"
	crashAfterReady  readinessFault = "crash after ready"
	lateCrash        readinessFault = "late crash"
	brokenCheckFault readinessFault = "broken check"
)

const (
	// boundaryMargin is how long before the end of a period a fault shows at the latest.
	boundaryMargin = time.Second
	// pastAllPeriods is when a fault outside the periods shows: after both tools have returned, also under load.
	pastAllPeriods = 25 * time.Second
	// mostCrashRuns stays below the three crashes of a crash loop.
	mostCrashRuns = 2
)

// generateStack draws the fault and whether the start is busy first, so that drawing the rest again leaves their shares alone.
func generateStack(seed uint64) (readinessStack, readinessFault) {
	random := rand.New(rand.NewPCG(seed, 0))
	fault := oneOf(random, noFault, noFault, noFault, slowStart, slowStart, slowStart, crashBeforeReady, crashBeforeReady,
		crashThenRecover, crashAfterReady, crashAfterReady, crashAfterReady, lateCrash, brokenCheckFault)
	busy := fault != noFault && random.IntN(7) == 0 || fault == slowStart && random.IntN(4) == 0
	for {
		s := drawDeployment(random)
		s.Busy = busy
		s.drawFault(random, fault)
		if s.clearOfBoundaries() && s.affordable() {
			return s, fault
		}
	}
}

func drawDeployment(random *rand.Rand) readinessStack {
	s := readinessStack{
		Check:    oneOf(random, noCheck, rightCheck),
		Nginx:    oneOf(random, false, true),
		Replicas: oneOf(random, 1, 1, 3),
		Restart:  oneOf(random, "", "no", "always", "unless-stopped", "on-failure", "on-failure:2"),
		Order:    oneOf(random, "", "", "stop-first", "start-first", "start-first"),
		Rollback: oneOf(random, noRollback, noRollback, noRollback, noRollback, rollbackByFlag),
		Update:   oneOf(random, false, false, true, true, true),
		PlainUp:  random.IntN(6) == 0,
	}
	s.Expose = s.Nginx && oneOf(random, false, true)
	if s.Order != "" {
		s.Monitor = oneOf(random, 0, 3*time.Second)
		s.Rollback = oneOf(random, s.Rollback, s.Rollback, rollbackInFile)
	}
	if s.Check != noCheck {
		s.Interval = time.Duration(oneOf(random, 2, 2, 5, 5, 10)) * time.Second
		s.StartPeriod = oneOf(random, 0, 0, 0, 30*time.Second)
	}
	return s
}

func (s *readinessStack) drawFault(random *rand.Rand, fault readinessFault) {
	seconds := func(choices ...int) time.Duration { return time.Duration(oneOf(random, choices...)) * time.Second }
	crash := func(after time.Duration) {
		s.Crashes, s.CrashAfter, s.CrashCode = true, after, oneOf(random, 0, 1, 2, 137)
	}
	s.Start, s.ListenEarly = seconds(0, 0, 3), oneOf(random, false, true)
	if s.Busy {
		s.Start = 3 * time.Second
	}
	switch fault {
	case noFault:
		s.Start = 0
	case slowStart:
		s.Start = seconds(2, 3, 7, 7, 12, 12, int(pastAllPeriods.Seconds()))
	case crashBeforeReady:
		crash(max(0, s.Start-boundaryMargin))
	case crashThenRecover:
		crash(max(0, s.Start-2*boundaryMargin))
		s.CrashRuns = 1 + random.IntN(mostCrashRuns)
	case crashAfterReady:
		crash(s.Start + seconds(1, 2, 4))
	case lateCrash:
		crash(s.Start + pastAllPeriods)
	case brokenCheckFault:
		s.Check, s.Interval, s.StartPeriod = oneOf(random, wrongCheck, missingCheck), seconds(2, 5), 0
	}
}

// clearOfBoundaries says whether the stack's outcome follows from the periods, and not from which tool the machine
// happens to delay. It also leaves out the stacks of knownGaps, which are run and counted apart.
func (s readinessStack) clearOfBoundaries() bool {
	if s.Crashes && s.CrashCode == 0 && !s.isServer() {
		return false
	}
	// A crash after an instance has counted fails the command on purpose, even if the next run is sound.
	if s.CrashRuns > 0 && s.CrashAfter > 0 && s.CrashAfter >= s.countsAt() {
		return false
	}
	showsAt := s.Start
	if s.Crashes && s.CrashRuns == 0 {
		showsAt = s.CrashAfter
	}
	for _, wait := range []bool{false, true} {
		if s.withinPeriods(wait) && showsAt > s.countsAt() && showsAt > s.watchedUntil(wait)-boundaryMargin {
			return false
		}
	}
	// The engine adds each check's own time to the budget, so Compose's timeout grows with the load.
	if s.Check == rightCheck && !s.Busy && s.Start > longestIdleWait && (s.checkBudget()-s.Start).Abs() < 10*time.Second {
		return false
	}
	return s.withinPeriods(true) || showsAt >= pastAllPeriods
}

func (s readinessStack) crashLoops() bool {
	restarts := s.Restart == "always" || s.Restart == "unless-stopped" || s.Restart == "on-failure" && s.CrashCode != 0
	return s.Crashes && s.CrashRuns == 0 && restarts
}

// affordable bounds the processor time of a stack's busy starts, since trials run side by side.
func (s readinessStack) affordable() bool {
	runs := 1 + s.CrashRuns
	if s.crashLoops() {
		runs = 4
	}
	return !s.Busy || s.Start*time.Duration(runs*s.Replicas) <= 12*time.Second
}

// knownGaps are stacks on which the periods themselves make tutti more credulous than Compose.
func knownGaps() map[string]readinessStack {
	crash := func(after time.Duration, code int) serverBehaviour {
		return serverBehaviour{Crashes: true, CrashAfter: after, CrashCode: code}
	}
	return map[string]readinessStack{
		// Compose waits a whole interval for the first check, and tutti holds for 5 s at most.
		"long-interval": {serverBehaviour: crash(12*time.Second, 1), Check: rightCheck, Interval: 30 * time.Second, Replicas: 1},
		// These two are no servers, so to tutti they have completed. Compose's --wait fails on any exit.
		"exit-0-with-expose":     {serverBehaviour: crash(0, 0), Check: noCheck, Nginx: true, Expose: true, Replicas: 1, Update: true},
		"exit-0-with-restart-no": {serverBehaviour: crash(time.Second, 0), Check: rightCheck, Interval: 5 * time.Second, Restart: "no", Nginx: true, Replicas: 1, Update: true},
	}
}

func TestReadinessSeedDecidesTheStack(t *testing.T) {
	t.Parallel()
	distinct := map[readinessStack]bool{}
	for _, seed := range readinessSeeds(1) {
		first, _ := generateStack(seed)
		again, _ := generateStack(seed)
		equal(t, fmt.Sprint("the stack of seed ", seed), again, first)
		distinct[first] = true
	}
	if len(distinct) < readinessTrials*9/10 {
		t.Errorf("only %d of %d stacks differ", len(distinct), readinessTrials)
	}
}

func TestReadinessSeedsCoverEveryValue(t *testing.T) {
	t.Parallel()
	seen := map[string]int{}
	for _, seed := range readinessSeeds(1) {
		s, fault := generateStack(seed)
		for dimension, value := range map[string]any{
			"fault": fault, "start": s.Start, "busy": s.Busy, "early": s.ListenEarly, "runs": s.CrashRuns, "loop": s.crashLoops(),
			"check": s.Check, "interval": s.Interval, "start_period": s.StartPeriod, "nginx": s.Nginx, "expose": s.Expose,
			"replicas": s.Replicas, "restart": s.Restart, "order": s.Order, "monitor": s.Monitor, "rollback": s.Rollback,
			"update": s.Update, "plain": s.PlainUp, "within": s.withinPeriods(true),
		} {
			seen[fmt.Sprint(dimension, "=", value)]++
		}
		if s.Crashes {
			seen[fmt.Sprint("code=", s.CrashCode)]++
		}
	}
	want := map[string]string{
		"fault": "none,slow start,crash before ready,crash in the first runs,crash after ready,late crash,broken check",
		"start": "0s,2s,3s,7s,12s,25s", "runs": "0,1,2", "code": "0,1,2,137", "check": "none,right,wrong,missing program",
		"interval": "0s,2s,5s,10s", "start_period": "0s,30s", "replicas": "1,3", "monitor": "0s,3s",
		"restart": ",no,always,unless-stopped,on-failure,on-failure:2", "order": ",stop-first,start-first", "rollback": "none,failure_action,flag",
	}
	for _, dimension := range strings.Fields("busy early loop nginx expose update plain within") {
		want[dimension] = "false,true"
	}
	for _, dimension := range slices.Sorted(maps.Keys(want)) {
		for value := range strings.SplitSeq(want[dimension], ",") {
			if seen[dimension+"="+value] == 0 {
				t.Errorf("no stack has %s=%s", dimension, value)
			}
		}
	}
	if seen["within=true"] < readinessTrials*3/4 || seen["busy=true"] > readinessTrials/5 || seen["loop=true"] > readinessTrials/4 {
		t.Errorf("want most faults within the periods, and few busy starts and crash loops: %v", seen)
	}
}
