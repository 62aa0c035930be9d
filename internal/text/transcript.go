package text

import (
	"strings"
	"sync"
)

// Transcript takes a program's output. It passes each line on, made printable, and keeps the last few.
type Transcript struct {
	progress func(line string)
	mu       sync.Mutex
	lines    LineWriter
	last     []string
}

// NewTranscript returns a transcript that passes lines to progress, which may be nil.
func NewTranscript(progress func(line string)) *Transcript {
	t := &Transcript{progress: progress}
	t.lines = LineWriter{Each: t.add, Limit: 4 << 10}
	return t
}

func (t *Transcript) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lines.Write(data)
}

func (t *Transcript) add(line string) {
	const kept = 12
	if line = Printable(line); strings.TrimSpace(line) == "" {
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
	t.lines.Flush()
	return t.last
}
