package main

import (
	"strings"
	"testing"
)

func TestRowsJudgeMedians(t *testing.T) {
	for _, test := range []struct {
		target  target
		samples samples
		want    string
	}{
		{timesAsFast(4, "t"), samples{ours: {2, 90, 1}, peer: {7, 9}}, "| 4.00× as fast | t | met |"},
		{timesAsFast(4, "t"), samples{ours: {2.1}, peer: {8}}, "| 3.81× as fast | t | **missed** |"},
		{nearFloor(0.3), samples{ours: {0.3}, floor: {0.1}}, "| +0.200 s | within 0.3 s of the floor | met |"},
		{nearFloor(0.3), samples{ours: {0.5}, floor: {0.1}}, "| **missed** |"},
		{shareOfPeer(0.8, "t"), samples{ours: {90}, peer: {100}}, "| 90% | t | met |"},
		{shareOfPeer(0.8, "t"), samples{ours: {79}, peer: {100}}, "| 79% | t | **missed** |"},
		{underShareOfPeer(0.25, "t"), samples{ours: {1}, peer: {5}}, "| 20% | t | met |"},
		{underShareOfPeer(0.25, "t"), samples{ours: {1}, peer: {4}}, "| 25% | t | **missed** |"},
	} {
		if got := (row{"work", seconds, test.target}).line("case", "peer", test.samples); !strings.HasSuffix(got, test.want) {
			t.Errorf("got %s, want it to end in %s", got, test.want)
		}
	}
}

func TestParseWrk(t *testing.T) {
	const rates = "Requests/sec:  1200.50\nTransfer/sec:      1.50GB\n"
	if requests, bytes, err := parseWrk(rates); requests != 1200.5 || bytes != 3<<29 || err != nil {
		t.Errorf("got %v requests, %v bytes, %v", requests, bytes, err)
	}
	for _, report := range []string{"", "  Non-2xx or 3xx responses: 3\n" + rates, "  Socket errors: connect 0, read 1\n" + rates} {
		if _, _, err := parseWrk(report); err == nil {
			t.Errorf("accepted %q", report)
		}
	}
}

func TestStacksLoad(t *testing.T) {
	for name, services := range map[string]int{"shop": 5, "wide": 30, "procs-chain": 5, "shared": 1, "cluster": 5} {
		if s, err := (bench{stacks: "../../bench"}).load(t.Context(), name); err != nil || len(s.Services) != services {
			t.Errorf("%s: want %d services, got %v, %v", name, services, s, err)
		}
	}
}
