package core

import (
	"slices"
	"strings"
	"testing"
	"time"

	"tutti/internal/stack"
)

func TestEveryExitIsToldOnce(t *testing.T) {
	look := func(phase stack.Phase, restarts int, finished int64) stack.Instance {
		return stack.Instance{Phase: phase, Restarts: restarts, FinishedAt: time.Unix(finished, 0), ExitCode: 1}
	}
	const last, again = "exited with code 1", "exited with code 1 (restarting)"
	stopped := look(stack.PhaseExited, 0, 1)
	stopped.Stopped = true
	for name, test := range map[string]struct {
		looks []stack.Instance
		want  []string
	}{
		"each seen": {
			[]stack.Instance{look(stack.PhaseRestarting, 1, 1), look(stack.PhaseRunning, 1, 1), look(stack.PhaseRestarting, 2, 2), look(stack.PhaseExited, 2, 3), look(stack.PhaseExited, 2, 3)},
			[]string{again, again, last},
		},
		"only the end seen":     {[]stack.Instance{look(stack.PhaseExited, 2, 3)}, []string{again, again, last}},
		"started again by hand": {[]stack.Instance{look(stack.PhaseExited, 0, 1), look(stack.PhaseRunning, 0, 1), look(stack.PhaseExited, 1, 3)}, []string{last, again, last}},
		"stopped":               {looks: []stack.Instance{stopped}},
	} {
		var told reported
		var got []string
		for _, instance := range test.looks {
			got = append(got, told.news(instance, true)...)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestLogsMergeByTimeAcrossBatches(t *testing.T) {
	line := func(at int64, data string) stack.LogLine {
		return stack.LogLine{Time: time.Unix(at, 0), Data: []byte(data)}
	}
	source := func(batches ...[]stack.LogLine) *logSource {
		s := &logSource{ahead: make(chan []stack.LogLine, len(batches))}
		for _, batch := range batches {
			s.ahead <- batch
		}
		close(s.ahead)
		return s
	}
	var got strings.Builder
	err := mergeByTime([]*logSource{
		source([]stack.LogLine{line(1, "a\n"), line(3, "a long ")}, []stack.LogLine{line(5, "line\n"), line(7, "no end")}),
		source(),
		source([]stack.LogLine{line(2, "b\n")}, []stack.LogLine{line(4, "c\n"), line(6, "d\n")}),
	}, &batcher{full: 250, pass: func(lines []stack.LogLine) ([]stack.LogLine, error) {
		for _, line := range lines {
			got.Write(line.Data)
		}
		return lines[:0], nil
	}})
	if want := "a\nb\na long line\nc\nd\nno end"; got.String() != want || err != nil {
		t.Errorf("got %q, %v", &got, err)
	}
}
