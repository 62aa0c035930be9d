package e2e

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"
)

type readinessTool string

const (
	tuttiWait   readinessTool = "tutti up -d --wait"
	composeWait readinessTool = "Compose up -d --wait"
	tuttiPlain  readinessTool = "tutti up -d"
)

type readinessScore string

const (
	trueUp       readinessScore = `true "up"`
	trueFailure  readinessScore = "true failure"
	falseUp      readinessScore = `false "up"`
	falseFailure readinessScore = "false failure"
)

func (s readinessScore) right() bool { return s == trueUp || s == trueFailure }

// scoreVerdict holds a tool's verdict against the client's complaint, which is nil if the server served throughout.
// A check that can never pass is a broken file: refusing it is right and "up" is false, though the server answers.
func scoreVerdict(saidUp, brokenCheck bool, complaint error) readinessScore {
	works := complaint == nil && !brokenCheck
	switch {
	case saidUp && works:
		return trueUp
	case saidUp:
		return falseUp
	case works:
		return falseFailure
	}
	return trueFailure
}

// trialScores lacks the tools that did not run to a score.
type trialScores map[readinessTool]readinessScore

func (scores trialScores) wrong(tool readinessTool) bool {
	return scores[tool] != "" && !scores[tool].right()
}

func (scores trialScores) onlyRight(tool, other readinessTool) bool {
	return scores[tool].right() && scores.wrong(other)
}

// violations lists what a trial holds against tutti.
func (scores trialScores) violations(s readinessStack) (found []string) {
	for _, tool := range []readinessTool{tuttiWait, tuttiPlain} {
		// Outside the periods tutti may miss a fault or give up on a check. With no check it has nothing to give up on.
		if scores.wrong(tool) && (s.withinPeriods(tool == tuttiWait) || scores[tool] == falseFailure && s.Check == noCheck) {
			found = append(found, fmt.Sprintf("%s: %s", tool, scores[tool]))
		}
	}
	if scores.onlyRight(composeWait, tuttiWait) {
		found = append(found, "Compose is right and tutti is wrong")
	}
	return found
}

type scoredTrial struct {
	stack  readinessStack
	scores trialScores
}

type scoreboard struct {
	mu     sync.Mutex
	trials []scoredTrial
}

func (b *scoreboard) add(s readinessStack, scores trialScores) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.trials = append(b.trials, scoredTrial{s, scores})
}

func (b *scoreboard) count(matches func(scoredTrial) bool) (n int) {
	for _, trial := range b.trials {
		if matches(trial) {
			n++
		}
	}
	return n
}

// table is in Markdown, for the manual. Compose's trials are split by the periods of tutti's --wait.
func (b *scoreboard) table() string {
	var table strings.Builder
	table.WriteString("| command | trials | within the periods: right | false \"up\" | false failure | outside them: right | false \"up\" | false failure |\n|---|--:|--:|--:|--:|--:|--:|--:|\n")
	for _, tool := range []readinessTool{tuttiWait, composeWait, tuttiPlain} {
		fmt.Fprintf(&table, "| %s | %d |", tool, b.count(func(t scoredTrial) bool { return t.scores[tool] != "" }))
		for _, within := range []bool{true, false} {
			n := func(score readinessScore) int {
				return b.count(func(t scoredTrial) bool {
					return t.scores[tool] == score && t.stack.withinPeriods(tool != tuttiPlain) == within
				})
			}
			fmt.Fprintf(&table, " %d | %d | %d |", n(trueUp)+n(trueFailure), n(falseUp), n(falseFailure))
		}
		table.WriteString("\n")
	}
	fmt.Fprintf(&table, "\nWith --wait, only tutti is right in %d trials, and only Compose in %d.",
		b.count(func(t scoredTrial) bool { return t.scores.onlyRight(tuttiWait, composeWait) }),
		b.count(func(t scoredTrial) bool { return t.scores.onlyRight(composeWait, tuttiWait) }))
	return table.String()
}

func TestReadinessScoresVerdicts(t *testing.T) {
	t.Parallel()
	down := errors.New("502")
	equal(t, "up, and it serves", scoreVerdict(true, false, nil), trueUp)
	equal(t, "up, and it is down", scoreVerdict(true, false, down), falseUp)
	equal(t, "failed, and it serves", scoreVerdict(false, false, nil), falseFailure)
	equal(t, "failed, and it is down", scoreVerdict(false, false, down), trueFailure)
	equal(t, "a broken check refused", scoreVerdict(false, true, nil), trueFailure)
	equal(t, "a broken check accepted", scoreVerdict(true, true, nil), falseUp)
}

func crashingStack(after time.Duration) readinessStack {
	return readinessStack{serverBehaviour: serverBehaviour{Crashes: true, CrashAfter: after, CrashCode: 1}, Check: rightCheck, Interval: 5 * time.Second}
}

func TestReadinessViolations(t *testing.T) {
	t.Parallel()
	soon, late := crashingStack(2*time.Second), crashingStack(pastAllPeriods)
	monitored := soon
	monitored.Order = "start-first"
	idle := readinessStack{serverBehaviour: serverBehaviour{Start: pastAllPeriods}, Check: noCheck}
	for name, test := range map[string]struct {
		stack  readinessStack
		scores trialScores
		want   int
	}{
		"only Compose misses a crash":    {soon, trialScores{tuttiWait: trueFailure, composeWait: falseUp}, 0},
		"both miss a crash":              {soon, trialScores{tuttiWait: falseUp, composeWait: falseUp}, 1},
		"both miss a late crash":         {late, trialScores{tuttiWait: falseUp, composeWait: falseUp}, 0},
		"only tutti misses a late crash": {late, trialScores{tuttiWait: falseUp, composeWait: trueFailure}, 1},
		"plain up holds for no period":   {soon, trialScores{tuttiPlain: falseUp, composeWait: trueFailure}, 0},
		"plain up has a monitor":         {monitored, trialScores{tuttiPlain: falseUp}, 1},
		"an idle start cannot be seen":   {idle, trialScores{tuttiWait: falseUp, composeWait: falseUp}, 0},
		"an idle start is no failure":    {idle, trialScores{tuttiWait: falseFailure, composeWait: falseUp}, 1},
	} {
		if got := test.scores.violations(test.stack); len(got) != test.want {
			t.Errorf("%s: got %q, want %d violations", name, got, test.want)
		}
	}
}

func TestReadinessTableSplitsByPeriods(t *testing.T) {
	t.Parallel()
	var board scoreboard
	board.add(crashingStack(2*time.Second), trialScores{tuttiWait: trueFailure, composeWait: falseUp, tuttiPlain: falseUp})
	board.add(crashingStack(pastAllPeriods), trialScores{tuttiWait: falseUp, composeWait: falseUp})
	for _, want := range []string{
		"| tutti up -d --wait | 2 | 1 | 0 | 0 | 0 | 1 | 0 |", "| Compose up -d --wait | 2 | 0 | 1 | 0 | 0 | 1 | 0 |",
		"| tutti up -d | 1 | 0 | 0 | 0 | 0 | 1 | 0 |", "only tutti is right in 1 trials, and only Compose in 0",
	} {
		if !strings.Contains(board.table(), want) {
			t.Errorf("want %q in\n%s", want, board.table())
		}
	}
}
