package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"tutti/internal/host/proc"
)

// killedOperation is what a trial interrupts.
type killedOperation struct {
	name string
	// before has the versions that are brought up first, and version is the command's own.
	before  []string
	version string
	args    []string
	// lines is about how many lines of progress it prints.
	lines int
	// from and until are in the lines that begin and end the part of it that is meant.
	from, until string
}

var killedOperations = []killedOperation{
	{name: "update", before: []string{"v1"}, version: "v2", args: upWhole, lines: 26, until: "✓"},
	{name: "up", version: "v1", args: upWhole, lines: 22, until: "✓"},
	{name: "provider", before: []string{"v1"}, version: "v2", args: upWhole, lines: 1, from: "ticket: running its provider", until: "ticket: ready"},
	{name: "down", before: []string{"v1"}, version: "v1", args: []string{"down"}, lines: 10, until: "Kept the data"},
	{name: "rollback", before: []string{"v1", "v2"}, version: "v2", args: []string{"rollback"}, lines: 20, until: "✓"},
	{name: "down -v", before: []string{"v1"}, version: "v1", args: []string{"down", "-v"}, lines: 12},
}

// killTrial is all that a trial draws.
type killTrial struct {
	killedOperation
	victims []role
	// The kill comes delay after a line of progress, so that it falls inside the operation on a machine of any speed.
	line  int
	delay time.Duration
	// next is the version of the `up` that follows, and glance says that `ps` comes before that.
	next   string
	glance bool
}

func (k killTrial) String() string {
	return fmt.Sprintf("kill %v %s after line %d of %s, then bring up %s (ps first: %t)", k.victims, k.delay, k.line, k.name, k.next, k.glance)
}

func TestChaosKills(t *testing.T) {
	underRace(t)
	t.Parallel()
	// The command hands its request to the next daemon, so only the loss of both leaves an operation half done.
	common := [][]role{{commandRole, daemonRole}, {daemonRole}, {commandRole}}
	for _, c := range []struct {
		ground
		count   trialCount
		victims [][]role
	}{
		{onProcesses, trialCount{4, 370}, append(common, []role{supervisorRole}, []role{gatewayRole}, []role{commandRole, daemonRole, supervisorRole, gatewayRole})},
		{onContainers, trialCount{1, 100}, append(common, []role{gatewayRole}, []role{commandRole, daemonRole, gatewayRole})},
		{onCluster, trialCount{0, 30}, common},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			var trials, inside, misses atomic.Int32
			t.Cleanup(func() {
				t.Logf("%d of %d trials passed with their kill inside the operation; %d kills came too late and were drawn again", inside.Load(), trials.Load(), misses.Load())
			})
			runTrials(t, c.count, func(t *testing.T, number int, random *rand.Rand) {
				// Each operation meets each choice of victims in turn.
				op := killedOperations[number%len(killedOperations)]
				trial := killTrial{
					killedOperation: op, victims: c.victims[(number%len(killedOperations)+number/len(killedOperations))%len(c.victims)],
					line: random.IntN(op.lines + c.moreLines), delay: anyDelay(random, c.pace), next: oneOf(random, "v1", "v2", "v3"), glance: random.IntN(3) == 0,
				}
				if op.from != "" {
					trial.line, trial.delay = 0, time.Duration(random.Int64N(int64(2*c.pace)))
				}
				trials.Add(1)
				const attempts = 5
				for range attempts {
					hit := false
					if !t.Run("attempt", func(t *testing.T) { hit = trial.run(c.open(t)) }) {
						return
					}
					if hit {
						inside.Add(1)
						return
					}
					misses.Add(1)
					trial.line, trial.delay = random.IntN(max(trial.line, 1)), trial.delay/4
				}
				if inFullChaos() { // the few trials of a short run share the machine with every other test
					t.Errorf("none of %d kills fell inside the operation", attempts)
				}
			})
		})
	}
}

func (k killTrial) kills(role role) bool { return slices.Contains(k.victims, role) }

// run reports whether the kill fell inside the operation. The outcome has to be right either way.
func (k killTrial) run(s *trialStack) (hit bool) {
	s.t.Log(k)
	var before keepsakes
	for i, version := range k.before {
		if i == 0 {
			before = s.fill(version)
		} else {
			s.at(version).run(upWhole...)
		}
	}
	down := k.args[0] == "down"
	var load *steadyLoad
	if before.address != "" && !down && !k.kills(supervisorRole) && !k.kills(gatewayRole) {
		load = startLoadWith(s.t, before.address, true, false)
	}

	command, progress := s.at(k.version).command("tutti", k.args...), &tripwire{from: k.from, after: k.line, tripped: make(chan struct{})}
	command.Stderr = progress
	progress.check()
	victim := s.startCommand(command)
	hit = k.strike(s, victim, progress)
	ended := victim.wait()
	ended.stderr = progress.String()
	s.logOnFailure(ended)
	// Only a supervisor takes something with it that the operation may have needed: a job's or a provider's exit.
	if !k.kills(commandRole) && (!k.kills(supervisorRole) || !strings.Contains(ended.stderr, "supervisor")) {
		ended.exits(0)
	}

	if k.glance {
		s.run("ps")
	}
	s.at(k.next).run(upWhole...)
	s.checkWhole(k.next)
	if load != nil {
		load.finish(s.t)
	}
	switch seeds := len(strings.Fields(s.keepsakes().seeds)); {
	case k.name != "down -v" && len(k.before) > 0:
		s.checkKept(before, down)
	case seeds == 0, seeds > 1 && !down && !k.kills(supervisorRole):
		s.t.Fatalf("the job that runs once has left %d seeds", seeds)
	}
	s.checkNothingIsLeft(k.next)
	return hit
}

// strike kills the victims at the trial's moment, or as soon after it as one of them exists.
func (k killTrial) strike(s *trialStack, command *running, progress *tripwire) (hit bool) {
	select {
	case <-progress.tripped:
	case <-command.done:
	case <-time.After(timeout):
	}
	due := time.After(k.delay)
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); due = time.After(time.Millisecond) {
		var background []proc.Identity
		for _, role := range k.victims {
			background = append(background, s.playing(role)...)
		}
		select {
		case <-due:
		case <-command.done:
			return false
		}
		if len(background) == 0 && !slices.Equal(k.victims, []role{commandRole}) {
			continue
		}
		late := k.until != "" && strings.Contains(progress.String(), k.until)
		if k.kills(commandRole) {
			_ = command.Process.Kill() // it may have just ended
		}
		for _, process := range background {
			hit = process.Alive() && syscall.Kill(process.PID, syscall.SIGKILL) == nil || hit
		}
		if k.kills(commandRole) {
			<-command.done
			return !late && !command.ProcessState.Exited()
		}
		select {
		case <-command.done:
			return false
		default:
			return !late && hit
		}
	}
	return false
}

// tripwire takes a command's progress, and trips once so many lines have followed the first that holds a text.
type tripwire struct {
	syncBuffer
	from    string
	after   int
	tripped chan struct{}
}

func (w *tripwire) Write(data []byte) (int, error) {
	defer w.check()
	return w.syncBuffer.Write(data)
}

func (w *tripwire) check() {
	if _, rest, found := strings.Cut(w.String(), w.from); found && w.after >= 0 && strings.Count(rest, "\n") >= w.after {
		w.after = -1
		close(w.tripped)
	}
}
