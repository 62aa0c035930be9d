package text

import (
	"fmt"
	"slices"
	"strings"
)

// Suggest ends a sentence about an unknown name: with the nearest known one, or else with the choices.
func Suggest(name string, known []string) string {
	if len(known) == 0 {
		return ""
	}
	return SuggestOr(name, known, "the choices are "+List(slices.Sorted(slices.Values(known))))
}

// SuggestOr is Suggest with a hint in place of the choices.
func SuggestOr(name string, known []string, hint string) string {
	bestDistance := max(2, len(name)/3) + 1
	for _, candidate := range slices.Sorted(slices.Values(known)) {
		if abs(len(candidate)-len(name)) >= bestDistance {
			continue
		}
		if d := distance(strings.ToLower(name), strings.ToLower(candidate)); d < bestDistance && candidate != "" {
			hint, bestDistance = fmt.Sprintf("did you mean %q?", candidate), d
		}
	}
	return "; " + hint
}

func abs(n int) int { return max(n, -n) }

// distance counts the insertions, deletions, replacements and swaps of neighbours between two words.
func distance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, old, row = old, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			replace := old[j-1]
			if a[i-1] != b[j-1] {
				replace++
			}
			row[j] = min(old[j]+1, row[j-1]+1, replace)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
