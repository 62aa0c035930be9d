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
type samples [roles][]float64

// row is one figure that a case yields.
type row struct {
	work   string
	unit   func(float64) string
	target target
}

// target judges the medians.
type target struct {
	text  string
	judge func(medians [roles]float64) (comparison string, met bool)
}

func timesAsFast(factor float64, text string) target {
	return target{text, func(m [roles]float64) (string, bool) {
		return fmt.Sprintf("%.2f× as fast", m[peer]/m[ours]), m[peer] >= factor*m[ours]
	}}
}

func timesFloor(factor float64) target {
	return target{fmt.Sprintf("within %g× the floor", factor), func(m [roles]float64) (string, bool) {
		return fmt.Sprintf("%.2f× the floor", m[ours]/m[floor]), m[ours] <= factor*m[floor]
	}}
}

func timesPeer(factor float64) target {
	return target{fmt.Sprintf("at most %g×", factor), func(m [roles]float64) (string, bool) {
		return fmt.Sprintf("%.1f×", m[ours]/m[peer]), m[ours] <= factor*m[peer]
	}}
}

func atMost(limit float64, text string) target {
	return target{text, func(m [roles]float64) (string, bool) { return "", m[ours] <= limit }}
}

func both(a, b target) target {
	return target{a.text + ", and " + b.text, func(m [roles]float64) (string, bool) {
		first, firstMet := a.judge(m)
		second, secondMet := b.judge(m)
		return first + "; " + second, firstMet && secondMet
	}}
}

func nearFloor(margin float64) target {
	return target{fmt.Sprintf("within %g s of the floor", margin), func(m [roles]float64) (string, bool) {
		return fmt.Sprintf("%+.3f s", m[ours]-m[floor]), m[ours]-m[floor] <= margin
	}}
}

func nearPeer(margin float64) target {
	return target{fmt.Sprintf("at most %g ms more", 1000*margin), func(m [roles]float64) (string, bool) {
		return fmt.Sprintf("%+.2f ms", 1000*(m[ours]-m[peer])), m[ours]-m[peer] <= margin
	}}
}

func within(limit float64) target { return under(limit, fmt.Sprintf("under %g s", limit)) }

func under(limit float64, text string) target {
	return target{text, func(m [roles]float64) (string, bool) { return "", m[ours] < limit }}
}

func shareOfPeer(share float64, text string) target {
	return target{text, func(m [roles]float64) (string, bool) {
		return fmt.Sprintf("%.0f%%", 100*m[ours]/m[peer]), m[ours] >= share*m[peer]
	}}
}

func shareOfFloor(share float64, text string) target {
	return target{text, func(m [roles]float64) (string, bool) {
		return fmt.Sprintf("%.0f%%", 100*m[ours]/m[floor]), m[ours] >= share*m[floor]
	}}
}

func underShareOfPeer(share float64, text string) target {
	return target{text, func(m [roles]float64) (string, bool) {
		return fmt.Sprintf("%.0f%%", 100*m[ours]/m[peer]), m[ours] < share*m[peer]
	}}
}

func seconds(s float64) string      { return fmt.Sprintf("%.3f s", s) }
func milliseconds(s float64) string { return fmt.Sprintf("%.2f ms", 1000*s) }
func requestRate(n float64) string  { return fmt.Sprintf("%.0f req/s", n) }
func byteRate(n float64) string     { return fmt.Sprintf("%.0f MiB/s", n/mebibyte) }
func mebibytes(n float64) string    { return fmt.Sprintf("%.1f MiB", n/mebibyte) }
func percentage(n float64) string   { return fmt.Sprintf("%.3f%%", 100*n) }
func count(n float64) string        { return fmt.Sprint(n) }

const mebibyte = 1 << 20

const tableHead = "| case | work | tutti | peer | floor | comparison | target | verdict |\n|---|---|--:|--:|--:|--:|---|---|"

func (r row) line(name, peerName string, s samples) string {
	var medians [roles]float64
	var cells [roles]string
	for role, figures := range s {
		if len(figures) > 0 {
			medians[role] = median(figures)
			cells[role] = r.unit(medians[role])
		}
	}
	comparison, met := r.target.judge(medians)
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

func median(figures []float64) float64 {
	sorted := slices.Sorted(slices.Values(figures))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
