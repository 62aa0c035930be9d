package cli

import (
	"strings"
	"testing"
)

func TestNewLinesOfALogThatIsCutOrHasBegunAgain(t *testing.T) {
	for fresh, want := range map[int]string{-3: "", 0: "", 1: "b", 5: "ab"} {
		if got := strings.Join(lastOf([]string{"a", "b"}, fresh), ""); got != want {
			t.Errorf("%d new lines: got %q, want %q", fresh, got, want)
		}
	}
}
