package terminal

import (
	"strings"
	"testing"
)

func TestQueriesAreNotShownAgain(t *testing.T) {
	const drawing = "\x1b[31mred\x1b[0m\x1b[2J\x1b[?25l\x1b]0;why?!\a\x1b[2 q"
	for _, query := range []string{"\x1b[6n", "\x1b[c", "\x1b[>0c", "\x1b[>q", "\x1b[18t", "\x1b[?2026$p", "\x1b[?u", "\x1b]11;?\a", "\x1b]52;c;?\x1b\\", "\x1bP+q544e\x1b\\"} {
		if got := string(WithoutQueries([]byte(drawing + query + drawing))); got != drawing+drawing {
			t.Errorf("with %q it shows %q", query, got)
		}
	}
}

func TestScreenUndoesWhatIsLeftSwitchedHoweverTheOutputIsCut(t *testing.T) {
	for output, want := range map[string]string{
		"plain\r\n": "",
		"prompt>":   "\r\n",
		"\x1b[?1049h\x1b[?25l\x1b[?1000;1006h\x1b[?9999hdrawn\n": "\x1b[?1000l\x1b[?1006l\x1b[?1049l\x1b[?25h\x1b[m",
		"\x1b[?1049h\x1b[?25l\x1b[?25h\x1b[?1049l\n":             "\x1b[m",
	} {
		for cut := range len(output) {
			var shown strings.Builder
			screen := NewScreen(&shown)
			_, _ = screen.Write([]byte(output[:cut]))
			_, _ = screen.Write([]byte(output[cut:]))
			if screen.Restore(); shown.String() != output+want {
				t.Errorf("%q, cut at %d, shows %q", output, cut, shown.String())
			}
		}
	}
}
