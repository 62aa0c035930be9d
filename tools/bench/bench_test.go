package main

import (
	"bufio"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestRowsJudgeMedians(t *testing.T) {
	for _, test := range []struct {
		target  target
		samples samples
		want    string
	}{
		{timesAsFast.atLeast(4, "t"), samples{ours: {2, 90, 1}, peer: {7, 9}}, "| 4.00× as fast | t | met |"},
		{timesAsFast.atLeast(4, "t"), samples{ours: {2.1}, peer: {8}}, "| 3.81× as fast | t | **missed** |"},
		{both(timesAsFast.atLeast(5, "t"), timesFloor.atMost(1.2, "within 1.2× the floor")), samples{ours: {2}, peer: {10}, floor: {1.8}}, "| 5.00× as fast; 1.11× the floor | t, and within 1.2× the floor | met |"},
		{both(timesAsFast.atLeast(5, "t"), timesFloor.atMost(1.2, "within 1.2× the floor")), samples{ours: {2}, peer: {10}, floor: {1.6}}, "| **missed** |"},
		{both(timesAsFast.atLeast(5, "t"), timesFloor.atMost(1.2, "within 1.2× the floor")), samples{ours: {2}, peer: {9}, floor: {2}}, "| **missed** |"},
		{either(twiceAsFast, timesFloor.atMost(1.1, "t")), samples{ours: {2}, peer: {3}, floor: {1.9}}, "| 1.50× as fast; 1.05× the floor | twice as fast, or t | met |"},
		{either(twiceAsFast, timesFloor.atMost(1.1, "t")), samples{ours: {2}, peer: {3}, floor: {1.5}}, "| **missed** |"},
		{onceReady, samples{ours: {2.4}, peer: {2}}, "| +0.400 s | at most 0.5 s more | met |"},
		{onceReady, samples{ours: {2.6}, peer: {2}}, "| **missed** |"},
		{timesFloor.atMost(1.1, "within 1.1× the floor"), samples{ours: {2.3}, floor: {2}}, "| 1.15× the floor | within 1.1× the floor | **missed** |"},
		{linear, samples{ours: {12}, peer: {1}}, "| peer: 1.000 s |  | 12.0× | at most 12× | met |"},
		{linear, samples{ours: {13}, peer: {1}}, "| **missed** |"},
		{itself.atMost(2, "t"), samples{ours: {2}}, "| 2.000 s |  |  |  | t | met |"},
		{itself.under(2, "t"), samples{ours: {2}}, "| **missed** |"},
		{overFloor.atMost(0.3, "within 0.3 s of the floor"), samples{ours: {0.3}, floor: {0.1}}, "| +0.200 s | within 0.3 s of the floor | met |"},
		{overFloor.atMost(0.3, "within 0.3 s of the floor"), samples{ours: {0.5}, floor: {0.1}}, "| **missed** |"},
		{shareOfPeer.atLeast(0.8, "t"), samples{ours: {90}, peer: {100}}, "| 90% | t | met |"},
		{shareOfPeer.atLeast(0.8, "t"), samples{ours: {79}, peer: {100}}, "| 79% | t | **missed** |"},
		{shareOfFloor.atLeast(0.5, "t"), samples{ours: {49}, floor: {100}}, "| 49% | t | **missed** |"},
		{shareOfPeer.under(0.25, "t"), samples{ours: {1}, peer: {5}}, "| 20% | t | met |"},
		{shareOfPeer.under(0.25, "t"), samples{ours: {1}, peer: {4}}, "| 25% | t | **missed** |"},
	} {
		if got := (row{"work", seconds, test.target}).line("case", "peer", test.samples); !strings.HasSuffix(got, test.want) {
			t.Errorf("got %s, want it to end in %s", got, test.want)
		}
	}
}

func TestParseWrk(t *testing.T) {
	const rates = "Requests/sec:  1200.50\nTransfer/sec:      1.50GB\n"
	if got := parseWrk(rates); got != (perSecond{1200.5, 3 << 29}) {
		t.Errorf("got %+v", got)
	}
	for _, report := range []string{"", "  Non-2xx or 3xx responses: 3\n" + rates, "  Socket errors: connect 0, read 1\n" + rates} {
		if try(func() { parseWrk(report) }) == nil {
			t.Errorf("accepted %q", report)
		}
	}
}

func TestEveryGapMustBeMarked(t *testing.T) {
	const mark = "[tutti] earlier output is missing here: it was rotated away\n"
	line := func(n int) string { return string(appendLine(nil, n)) }
	for _, test := range []struct {
		log      string
		unmarked int
		fails    bool
	}{
		{log: line(1) + mark + line(4) + line(5)},
		{log: line(1) + line(2)[:30] + "\n" + mark + line(3)[40:] + line(4) + line(5)},
		{log: line(1) + mark + line(3) + line(5), unmarked: 1},
		{log: line(2) + line(3) + line(5), unmarked: 2},
		{log: line(1) + line(2) + line(3) + line(4) + line(5), fails: true},
		{log: line(1) + mark + line(4), fails: true},
	} {
		var got int
		err := try(func() { got = unmarkedGaps(bufio.NewScanner(strings.NewReader(test.log)), 5) })
		if (err != nil) != test.fails || err == nil && got != test.unmarked {
			t.Errorf("got %d, %v for\n%s", got, err, test.log)
		}
	}
}

func TestStacksLoad(t *testing.T) {
	*stacks = "../../bench"
	for name, services := range map[string]int{"shop": 5, "wide": 30, "procs-chain": 5, "shared": 1, "cluster": 5} {
		if s := loadStack(t.Context(), name); len(s.Services) != services {
			t.Errorf("%s: want %d services, got %d", name, services, len(s.Services))
		}
	}
}

func TestAnInterruptedTrialCleansUpPastAFailure(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var cleaned []string
	err := attempt(ctx, func(run *trial) {
		run.onEnd(func() { cleaned = append(cleaned, run.run("echo", "first")) })
		run.onEnd(func() { expect(false, "a clean-up failed") })
		run.onEnd(func() { cleaned = append(cleaned, run.run("echo", "last")) })
		interrupt()
		run.run("echo", "too late")
	})
	if !slices.Equal(cleaned, []string{"last", "first"}) || !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "a clean-up failed") {
		t.Errorf("cleaned %q, with the error %v", cleaned, err)
	}
}
