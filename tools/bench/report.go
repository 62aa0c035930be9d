package main

import (
	"fmt"
	"slices"
	"strings"
)

// The roles of a case's contenders.
const (
	ours = iota
	peer
	floor
	roles
)

// samples holds one row's figures by role.
type (
	samples [roles][]float64
	medians [roles]float64
)

// row is one figure that a case yields.
type row struct {
	work   string
	unit   func(float64) string
	target target
}

// target judges the medians.
type target struct {
	text  string
	judge func(medians) (comparison string, met bool)
}

// comparison makes one number of the medians, for a target to bound.
type comparison struct {
	show func(float64) string
	of   func(medians) float64
}

var (
	itself       = comparison{func(float64) string { return "" }, func(m medians) float64 { return m[ours] }}
	timesAsFast  = comparison{format("%.2f× as fast", 1), func(m medians) float64 { return m[peer] / m[ours] }}
	timesPeer    = comparison{format("%.1f×", 1), func(m medians) float64 { return m[ours] / m[peer] }}
	timesFloor   = comparison{format("%.2f× the floor", 1), func(m medians) float64 { return m[ours] / m[floor] }}
	shareOfPeer  = comparison{format("%.0f%%", 100), timesPeer.of}
	shareOfFloor = comparison{format("%.0f%%", 100), timesFloor.of}
	overPeer     = comparison{format("%+.2f ms", 1000), func(m medians) float64 { return m[ours] - m[peer] }}
	overFloor    = comparison{format("%+.3f s", 1), func(m medians) float64 { return m[ours] - m[floor] }}

	noSlower    = timesAsFast.atLeast(1, "no slower")
	halfTheTime = timesAsFast.atLeast(2, "half the time")
)

func (c comparison) atLeast(limit float64, text string) target {
	return target{text, func(m medians) (string, bool) { return c.show(c.of(m)), c.of(m) >= limit }}
}

func (c comparison) atMost(limit float64, text string) target {
	return target{text, func(m medians) (string, bool) { return c.show(c.of(m)), c.of(m) <= limit }}
}

func (c comparison) under(limit float64, text string) target {
	return target{text, func(m medians) (string, bool) { return c.show(c.of(m)), c.of(m) < limit }}
}

func both(a, b target) target {
	return target{a.text + ", and " + b.text, func(m medians) (string, bool) {
		first, firstMet := a.judge(m)
		second, secondMet := b.judge(m)
		return first + "; " + second, firstMet && secondMet
	}}
}

func either(a, b target) target {
	return target{a.text + ", or " + b.text, func(m medians) (string, bool) {
		first, firstMet := a.judge(m)
		second, secondMet := b.judge(m)
		return first + "; " + second, firstMet || secondMet
	}}
}

func median(figures []float64) float64 {
	slices.Sort(figures)
	return (figures[(len(figures)-1)/2] + figures[len(figures)/2]) / 2
}

const mebibyte = 1 << 20

var (
	seconds      = format("%.3f s", 1)
	milliseconds = format("%.2f ms", 1000)
	requestRate  = format("%.0f req/s", 1)
	byteRate     = format("%.0f MiB/s", 1.0/mebibyte)
	mebibytes    = format("%.1f MiB", 1.0/mebibyte)
	percentage   = format("%.3f%%", 100)
	count        = format("%g", 1)
)

func format(layout string, scale float64) func(float64) string {
	return func(figure float64) string { return fmt.Sprintf(layout, scale*figure) }
}

const tableHead = "| case | work | tutti | peer | floor | comparison | target | verdict |\n|---|---|--:|--:|--:|--:|---|---|"

func (r row) line(name, peerName string, s samples) string {
	var m medians
	var cells [roles]string
	for role, figures := range s {
		if len(figures) > 0 {
			m[role] = median(figures)
			cells[role] = r.unit(m[role])
		}
	}
	comparison, met := r.target.judge(m)
	verdict := "**missed**"
	if met {
		verdict = "met"
	}
	if cells[peer] != "" {
		cells[peer] = peerName + ": " + cells[peer]
	}
	columns := []string{name, r.work, cells[ours], cells[peer], cells[floor], comparison, r.target.text, verdict}
	return "| " + strings.Join(columns, " | ") + " |"
}
