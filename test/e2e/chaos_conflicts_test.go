package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// rival is one of several commands that are given at once.
type rival struct {
	version string
	args    []string
	// after is how long after the one before it is started.
	after time.Duration
}

func (r rival) String() string {
	return fmt.Sprintf("`%s` of %s after %s", strings.Join(r.args, " "), r.version, r.after)
}

func (r rival) bringsUp() bool { return r.args[0] == "up" }
func (r rival) removes() bool  { return r.args[0] == "down" || r.args[0] == "rm" }

func drawRivals(random *rand.Rand, pace time.Duration, onlyUps bool) []rival {
	commands := [][]string{upWhole, upWhole}
	if !onlyUps {
		commands = append(commands, []string{"down"}, []string{"rollback"}, []string{"restart", "api", "store"}, []string{"stop"},
			[]string{"scale", "api=3"}, []string{"rm", "-fs", "api"}, []string{"up", "-d", "--force-recreate", "--no-deps", "api", "store"})
	}
	rivals := make([]rival, 2+random.IntN(3))
	for i := range rivals {
		rivals[i] = rival{oneOf(random, "v1", "v2", "v3"), oneOf(random, commands...), anyDelay(random, 8*pace)}
	}
	// The first is always a change, so that there is something to conflict with.
	rivals[0] = rival{version: "v2", args: upWhole}
	return rivals
}

func TestChaosConflicts(t *testing.T) {
	underRace(t)
	t.Parallel()
	for _, c := range []struct {
		ground
		count trialCount
	}{{onProcesses, trialCount{2, 70}}, {onContainers, trialCount{0, 24}}, {onCluster, trialCount{0, 6}}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			runTrials(t, c.count, func(t *testing.T, number int, random *rand.Rand) {
				onlyUps, fromNothing := number%3 == 0, number%6 == 3
				rivals, next := drawRivals(random, c.pace, onlyUps), oneOf(random, "v1", "v2", "v3")
				t.Logf("%v, then bring up %s (from nothing: %t)", rivals, next, fromNothing)
				s := c.open(t)
				var before keepsakes
				if !fromNothing {
					before = s.fill("v1")
				}
				winners := s.clash(rivals)
				if onlyUps { // one of them has had the last word, and needs no further `up`
					last := s.world.variable("store", "VERSION")
					if !slices.ContainsFunc(winners, func(r rival) bool { return r.version == last }) {
						t.Fatalf("%s runs, but the commands that succeeded are %v", last, winners)
					}
					s.checkWhole(last)
				}

				s.at(next).run(upWhole...)
				s.checkWhole(next)
				if fromNothing {
					equal(t, "the seeds of the job that runs once", len(strings.Fields(s.keepsakes().seeds)), 1)
				} else {
					s.checkKept(before, slices.ContainsFunc(rivals, func(r rival) bool { return r.args[0] == "down" }))
				}
				s.checkNothingIsLeft(next)
			})
		})
	}
}

// clash gives the commands, and returns those that succeeded. Each of the others must say what came in its way.
func (s *trialStack) clash(rivals []rival) (winners []rival) {
	s.t.Helper()
	projects, commands := make([]*project, len(rivals)), make([]*running, len(rivals))
	for i, r := range rivals {
		projects[i] = s.at(r.version)
	}
	for i, r := range rivals {
		time.Sleep(r.after)
		commands[i] = projects[i].start(r.args...)
	}
	for i, command := range commands {
		ended := command.wait()
		s.logOnFailure(ended)
		switch {
		case strings.Contains(ended.stderr, "goroutine "): // a panic exits with 2 as well
			s.t.Errorf("%v has panicked", rivals[i])
		case ended.code == 0:
			winners = append(winners, rivals[i])
		case ended.code == 1 && strings.Contains(ended.stderr, "superseded by `tutti "):
		case ended.code == 2 && !rivals[i].bringsUp(): // it no longer applies, as a rollback of a stack that is down
		case ended.code == 1 && strings.Contains(ended.stderr, "has no instance to restart") && slices.ContainsFunc(rivals, rival.removes):
		default:
			s.t.Errorf("%v has failed", rivals[i])
		}
	}
	if len(winners) == 0 || s.t.Failed() {
		s.t.Fatalf("the commands that succeeded are %v", winners)
	}
	return winners
}

func (p *project) logOnFailure(ended result) {
	p.t.Cleanup(func() {
		if p.t.Failed() {
			p.t.Log(ended)
		}
	})
}
