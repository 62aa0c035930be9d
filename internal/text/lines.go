package text

import "bytes"

// LineWriter passes each line of a stream to Each, without its line end, and cut at Limit bytes.
type LineWriter struct {
	Each  func(line string)
	Limit int
	line  []byte
}

func (w *LineWriter) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		w.line = append(w.line, piece[:min(len(piece), w.Limit-len(w.line))]...)
		if bytes.HasSuffix(piece, []byte{'\n'}) {
			w.Flush()
		}
	}
	return len(data), nil
}

// Flush passes on a line that has not ended.
func (w *LineWriter) Flush() {
	if len(w.line) > 0 {
		w.Each(string(bytes.TrimRight(w.line, "\r\n")))
	}
	w.line = w.line[:0]
}
