package text

import (
	"bytes"
	"strings"
	"sync"
)

// Transcript takes a program's output. It passes each line on, made printable, and keeps the last few.
type Transcript struct {
	progress func(line string)
	mu       sync.Mutex
	line     []byte
	last     []string
}

// NewTranscript returns a transcript that passes lines to progress, which may be nil.
func NewTranscript(progress func(line string)) *Transcript { return &Transcript{progress: progress} }

func (t *Transcript) Write(data []byte) (int, error) {
	const longestLine = 4 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	for piece := range bytes.Lines(data) {
		t.line = append(t.line, piece[:min(len(piece), longestLine-len(t.line))]...)
		if bytes.HasSuffix(piece, []byte{'\n'}) {
			t.endLine()
		}
	}
	return len(data), nil
}

func (t *Transcript) endLine() {
	const kept = 12
	line := Printable(string(t.line))
	if t.line = t.line[:0]; strings.TrimSpace(line) == "" {
		return
	}
	// A crash loop says the same thing many times.
	if len(t.last) == 0 || t.last[len(t.last)-1] != line {
		t.last = append(t.last[max(0, len(t.last)-kept+1):], line)
	}
	if t.progress != nil {
		t.progress(line)
	}
}

// Lines ends the present line, and returns the last ones.
func (t *Transcript) Lines() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endLine()
	return t.last
}
