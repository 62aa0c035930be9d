package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"tutti/test/relay"
)

// mishap is what befalls a deploy to a server.
type mishap string

const (
	linkCut      mishap = "cut the link"
	linkSilent   mishap = "silence the link"
	tuttiKilled  mishap = "kill the laptop's tutti"
	sshKilled    mishap = "kill the laptop's ssh"
	agentKilled  mishap = "kill the agent"
	daemonKilled mishap = "kill the server's daemon"
	bothKilled   mishap = "kill the agent and the server's daemon"
)

// mishaps come in turn. A silence is rare, since it lasts until the server has given up.
var mishaps = []mishap{
	linkCut, bothKilled, tuttiKilled, daemonKilled, agentKilled, sshKilled, linkSilent,
	linkCut, bothKilled, tuttiKilled, daemonKilled, agentKilled, sshKilled, linkCut,
}

// serverTrial is all that a trial draws.
type serverTrial struct {
	mishap mishap
	// It comes delay after so many lines of progress have followed the one that holds from.
	from  string
	line  int
	delay time.Duration
	// latency is the link's, each way, so that something is in flight.
	latency time.Duration
}

func (k serverTrial) String() string {
	return fmt.Sprintf("%s %s after line %d from %q, with a latency of %s", k.mishap, k.delay, k.line, k.from, k.latency)
}

func TestChaosServer(t *testing.T) {
	t.Parallel()
	if os.Getenv("LAB_SERVER") == "" {
		lacks(t, "the lab's server")
	}
	needDocker(t)
	stacks := &shippedStacks{owner: t}
	var trials, passed, wentOn, misses atomic.Int32
	t.Cleanup(func() {
		t.Logf("%d of %d trials passed with their mishap inside the deploy, of which %d went on to the new version; %d came too late and were drawn again",
			passed.Load(), trials.Load(), wentOn.Load(), misses.Load())
	})
	runTrials(t, trialCount{2, 100}, func(t *testing.T, number int, random *rand.Rand) {
		trial := serverTrial{mishap: mishaps[number%len(mishaps)], delay: anyDelay(random, time.Second), latency: anyDelay(random, 30*time.Millisecond)}
		switch random.IntN(6) {
		case 0: // the login and the build
			trial.delay = time.Duration(random.Int64N(int64(time.Second)))
		case 1, 2: // the transfer
			trial.from, trial.line = "-app: reading", random.IntN(4)
		default: // the operation
			trial.from, trial.line = "-app: sent", random.IntN(11)
		}
		trials.Add(1)
		s := stacks.borrow(t)
		const attempts = 5
		for attempt := range attempts {
			if hit, updated := trial.run(s, fmt.Sprintf("v%d.%d", number, attempt)); hit {
				if passed.Add(1); updated {
					wentOn.Add(1)
				}
				return
			}
			misses.Add(1)
			trial.line, trial.delay = random.IntN(max(trial.line, 1)), trial.delay/2
		}
		if inFullChaos() { // the few trials of a short run share the machine with every other test
			t.Errorf("none of %d mishaps fell inside the deploy", attempts)
		}
	})
}

// run reports whether the mishap fell inside the deploy, and whether that went on. The outcome has to be right either way.
func (k serverTrial) run(s *shippedStack, version string) (hit, updated bool) {
	s.t.Log(k)
	s.note(version)
	before := lastOf(s.run("history", "--json").omits(cutOff))
	s.edit(version)

	link, err := relay.Start(os.Getenv("LAB_SERVER"), s.t.TempDir())
	must(s.t, err)
	defer link.Close()
	link.Delay(k.latency)
	strike := k.prepare(s, link)
	command, progress := s.with(link.Path()).command("tutti", "up", "-d"), &tripwire{from: k.from, after: k.line, tripped: make(chan struct{})}
	command.Stderr = progress
	progress.check()
	victim := s.startCommand(command)
	select {
	case <-progress.tripped:
	case <-victim.done:
	case <-time.After(timeout):
	}
	// It comes as soon after its moment as its victim exists.
	for due, over := time.After(k.delay), false; !hit && !over; due = time.After(time.Millisecond) {
		select {
		case <-due:
			hit = strike(victim)
		case <-victim.done:
			over = true
		}
	}
	ended := victim.wait()
	ended.stderr = progress.String()
	s.logOnFailure(ended)
	sawEnd := strings.Contains(ended.stdout+ended.stderr, "✓")
	switch {
	case !hit, k.mishap == daemonKilled:
		ended.exits(0)
	case sawEnd:
		hit = false
	case k.mishap != tuttiKilled:
		ended.exits(1).says(os.Getenv("LAB_SERVER"))
	}

	// The server cannot know of a silence at once, and the user does not wait until it does.
	if k.mishap != linkSilent {
		eventually(s.t, s.commandsRemains)
	}
	if updated = s.awaitEnd(before, !sawEnd); updated {
		s.version = version
	} else if sawEnd {
		s.t.Fatal("the command saw a revision succeed that the history lacks")
	}
	must(s.t, s.differsFrom(s.version))

	s.run("up", "-d").omits(cutOff)
	s.version = version
	must(s.t, s.differsFrom(version))
	history := s.run("history", "--json")
	s.run("up", "-d").says("store: ready, unchanged", "web: ready, unchanged").omits(cutOff, "sending", "building")
	equal(s.t, "the last revision after an up with nothing to do", lastOf(s.run("history", "--json")), lastOf(history))
	eventually(s.t, s.commandsRemains)
	eventually(s.t, func() error { return s.surplus(len(decode[serverHistory](history).Revisions)) })
	return hit, updated
}

// prepare returns the function that causes the mishap, and reports whether its victim was there.
func (k serverTrial) prepare(s *shippedStack, link *relay.Relay) func(*running) bool {
	switch k.mishap {
	case linkCut:
		return func(*running) bool { return link.Cut() }
	case linkSilent:
		return func(*running) bool { return link.Silence() }
	case tuttiKilled:
		return func(command *running) bool { return command.Process.Kill() == nil }
	case sshKilled:
		return func(*running) bool {
			pid := link.LastSSH()
			return pid > 0 && syscall.Kill(pid, syscall.SIGKILL) == nil
		}
	}
	var victims []string
	if k.mishap != daemonKilled {
		victims = append(victims, `[ "$args" = "agent " ]`)
	}
	if k.mishap != agentKilled {
		victims = append(victims, fmt.Sprintf("[ $p = %d ]", s.daemonPID()))
	}
	// The login comes first, or its time would pass for the trial's delay. Each line that it reads is one try.
	find := s.eachProcess(strings.Join(victims, " || ") + ` && set -- "$@" $p`)
	command := s.command("ssh", os.Getenv("LAB_SERVER"),
		fmt.Sprintf(`while echo waiting; read now; do set --; %s; [ $# = %d ] && kill -9 "$@" && echo killed && exit; done`, find, len(victims)))
	now, err := command.StdinPipe()
	must(s.t, err)
	answers, out, err := os.Pipe()
	must(s.t, err)
	defer out.Close()
	s.t.Cleanup(func() { answers.Close() })
	command.Stdout = out
	s.startCommand(command)
	answer := func() (word string) {
		must(s.t, answers.SetReadDeadline(time.Now().Add(timeout)))
		_, err := fmt.Fscanln(answers, &word)
		must(s.t, err)
		return word
	}
	answer()
	return func(*running) bool {
		_, err := fmt.Fprintln(now)
		must(s.t, err)
		return answer() == "killed"
	}
}

// cutOff is in what a command says of an earlier one's operation.
const cutOff = "was cut off"

type (
	serverHistory  struct{ Revisions []serverRevision }
	serverRevision struct {
		Revision int
		Outcome  string
	}
)

func lastOf(history result) (last serverRevision) {
	history.t.Helper()
	for _, revision := range decode[serverHistory](history).Revisions {
		if revision.Revision > last.Revision {
			last = revision
		}
	}
	return last
}

// awaitEnd asks until no operation runs, and reports whether there is a new revision. If the command has not seen
// that end, the answers must tell of it.
func (s *shippedStack) awaitEnd(before serverRevision, mustTell bool) (updated bool) {
	var told result
	eventually(s.t, func() error {
		told = s.run("history", "--json")
		if strings.Contains(told.stderr, "is still running") {
			return fmt.Errorf("the operation has not ended: %s", told)
		}
		return nil
	})
	last := lastOf(told)
	if last == before {
		told.omits(cutOff)
		return false
	}
	if last.Outcome != "succeeded" {
		s.t.Fatalf("revision %d is %s, and the command says:\n%s", last.Revision, last.Outcome, told.stderr)
	}
	if mustTell || strings.Contains(told.stderr, cutOff) {
		told.says(cutOff, fmt.Sprintf("has succeeded, as revision %d", last.Revision))
	}
	return true
}
