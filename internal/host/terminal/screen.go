package terminal

import (
	"bytes"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// queries are the sequences that a terminal answers: for the cursor's place, its own kind, version and size, a mode, the
// keyboard's protocol, a colour or the clipboard, and a setting or a capability.
var queries = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x1b(\[(\??\d+n|[>=]?0?c|>0?q|1[3-9]t|2[01]t|\??\d+\$p|\?u)|\][\w;]*\?(\a|\x1b\\)|P[$+]q[^\x1b]*\x1b\\)`)
})

// WithoutQueries is for output that is shown again. A terminal would answer its questions once more, and the program would
// take the answers for typing.
func WithoutQueries(output []byte) []byte { return queries().ReplaceAll(output, nil) }

var modeSwitch = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[\?([\d;]+)([hl])`) })

// usualModes says which of the private modes that programs switch are on at a shell's command.
var usualModes = map[string]bool{
	"7": true, "25": true, // wrapping, and a visible cursor
	"1": false, "2004": false, "1004": false, "2026": false, // cursor keys, bracketed paste, focus, held-back drawing
	"47": false, "1047": false, "1049": false, // the alternate screen
	"1000": false, "1002": false, "1003": false, "1005": false, "1006": false, "1015": false, // the mouse
}

// Screen passes a program's output on to a terminal, and notes the modes that it switches. A program that is left
// running never switches them back.
type Screen struct {
	out io.Writer

	mu       sync.Mutex
	switched map[string]bool
	// carried is the end of the last write, which may hold the start of a sequence.
	carried []byte
	// styled is set once there has been any sequence, and midLine while the last line has no end.
	styled, midLine bool
}

// NewScreen returns a Screen that writes to out.
func NewScreen(out io.Writer) *Screen { return &Screen{out: out, switched: map[string]bool{}} }

func (s *Screen) Write(data []byte) (int, error) {
	const longestSwitch = 64
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(data) > 0 {
		s.midLine = data[len(data)-1] != '\n'
	}
	joined := append(s.carried, data...) //nolint:gocritic // carried is set anew below
	s.carried = nil
	if last := bytes.LastIndexByte(joined, '\x1b'); last >= 0 {
		for _, found := range modeSwitch().FindAllSubmatch(joined, -1) {
			for mode := range strings.SplitSeq(string(found[1]), ";") {
				if usual, known := usualModes[mode]; known {
					s.switched[mode] = usual != (found[2][0] == 'h')
				}
			}
		}
		if s.styled = true; len(joined)-last < longestSwitch {
			s.carried = bytes.Clone(joined[last:])
		}
	}
	return s.out.Write(data)
}

// Restore switches the modes back, ends any colour, and puts the cursor on a line of its own.
func (s *Screen) Restore() {
	s.mu.Lock()
	defer s.mu.Unlock()
	var undo strings.Builder
	for _, mode := range slices.Sorted(maps.Keys(s.switched)) {
		if s.switched[mode] && usualModes[mode] {
			undo.WriteString("\x1b[?" + mode + "h")
		} else if s.switched[mode] {
			undo.WriteString("\x1b[?" + mode + "l")
		}
	}
	if s.styled {
		undo.WriteString("\x1b[m")
	}
	if s.midLine {
		undo.WriteString("\r\n")
	}
	_, _ = io.WriteString(s.out, undo.String()) // it fails only if the terminal is gone
}
