package logfile

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"tutti/internal/stack"
)

// Reader turns a log back into lines. It can be drained again and again as the log grows.
type Reader struct {
	dir   string
	lines stack.LogRange
	emit  func(stack.LogLine) error

	number  int
	file    *os.File
	segment segmentReader
	// resting is set while the open segment's file is closed.
	resting bool
	// full is when the open segment was filled, if it has been read that far.
	full time.Time
	// skip is how many lines are still to be passed over to reach the tail.
	skip int
	// pending holds the unfinished line of standard output and of standard error.
	pending [2]stack.LogLine
}

// NewReader returns a reader that passes the selected lines to emit, which may keep them.
func NewReader(dir string, lines stack.LogRange, emit func(stack.LogLine) error) (*Reader, error) {
	r := &Reader{dir: dir, lines: lines, emit: emit}
	if lines.Tail == nil {
		return r, nil
	}
	return r, r.seekTail(*lines.Tail)
}

// seekTail goes back through the segments until they hold enough lines.
func (r *Reader) seekTail(tail int) error {
	numbers, err := segments(r.dir)
	if err != nil {
		return err
	}
	total, later := 0, map[kind]bool{}
	for _, number := range slices.Backward(numbers) {
		count, err := r.countLines(number, later)
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return err
		}
		if total, r.number = total+count, number-1; total > tail {
			break
		}
	}
	r.skip = max(0, total-tail)
	return nil
}

// countLines counts a segment's line ends, and the lines that lack one. later holds the streams that go on in a later
// segment, whose lines are not left unfinished here; this segment's are added.
func (r *Reader) countLines(number int, later map[kind]bool) (int, error) {
	file, err := os.Open(segmentPath(r.dir, number))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	count, open := 0, map[kind]bool{}
	for segment := (segmentReader{file: file}); ; {
		f, err := segment.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return 0, err
		}
		if f.kind != kindGap && r.selects(f.time) {
			count += bytes.Count(f.data, []byte{'\n'})
			open[f.kind] = !bytes.HasSuffix(f.data, []byte{'\n'})
		}
	}
	for stream, isOpen := range open {
		if isOpen && !later[stream] {
			count++
		}
		later[stream] = true
	}
	return count, nil
}

func (r *Reader) selects(t time.Time) bool {
	return !t.Before(r.lines.Since) && (r.lines.Until.IsZero() || !t.After(r.lines.Until))
}

// Drain emits the whole lines that have been written so far.
func (r *Reader) Drain() error {
	if err := r.wake(); err != nil {
		return err
	}
	for {
		// A segment is finished once a later one exists, so look for that before reading to its end.
		numbers, err := segments(r.dir)
		if err != nil {
			return err
		}
		if err := r.drainSegment(); err != nil {
			return err
		}
		next, _ := slices.BinarySearch(numbers, r.number+1)
		if next == len(numbers) {
			return r.markRemoval()
		}
		if err := r.open(numbers[next]); err != nil {
			return err
		}
	}
}

// markRemoval tells a reader that had fallen behind when the log was removed.
func (r *Reader) markRemoval() error {
	at := r.full
	if at.IsZero() || !r.selects(at) {
		return nil
	}
	if _, err := os.Stat(r.dir); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	r.full = time.Time{}
	return r.gap(at, []byte("later output may be missing here: the log was removed before it had been read\n"))
}

func (r *Reader) drainSegment() error {
	for r.file != nil {
		f, err := r.segment.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if f.kind == kindGap && len(f.data) == 0 {
			r.full = f.time
		} else if r.selects(f.time) {
			if err := r.split(f); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Reader) open(number int) error {
	file, err := os.Open(segmentPath(r.dir, number))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // rotated away since it was listed; the next round finds the gap
	} else if err != nil {
		return err
	}
	skipped, begun := number > r.number+1, r.file != nil
	r.Close()
	r.number, r.file, r.segment, r.full = number, file, segmentReader{file: file, buffer: r.segment.buffer}, time.Time{}
	if !skipped {
		return nil
	}
	first, _ := (&segmentReader{file: file}).next()
	if !begun && !r.selects(first.time) {
		return nil
	}
	return r.gap(first.time.Add(-time.Nanosecond), []byte("earlier output is missing here: it was rotated away\n"))
}

func (r *Reader) gap(at time.Time, note []byte) error {
	if err := r.Flush(); err != nil {
		return err
	}
	return r.emit(stack.LogLine{Time: at, Data: bytes.Clone(note), Note: true})
}

func (r *Reader) split(f frame) error {
	if f.kind == kindGap {
		return r.gap(f.time, f.data)
	}
	line := &r.pending[0]
	if f.kind == kindStderr {
		line = &r.pending[1]
	}
	for piece := range bytes.Lines(f.data) {
		line.Time, line.Stderr, line.Data = f.time, f.kind == kindStderr, append(line.Data, piece...)
		if line.Complete() || len(line.Data) >= MaxChunk {
			if err := r.release(line, line.Complete()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Reader) release(pending *stack.LogLine, ends bool) error {
	line := *pending
	*pending = stack.LogLine{}
	if r.skip == 0 {
		return r.emit(line)
	}
	if ends {
		r.skip--
	}
	return nil
}

// Unfinished reports whether Flush has anything to emit.
func (r *Reader) Unfinished() bool { return len(r.pending[0].Data)+len(r.pending[1].Data) > 0 }

// Flush emits the lines that have no end yet.
func (r *Reader) Flush() error {
	for i := range r.pending {
		if len(r.pending[i].Data) > 0 {
			if err := r.release(&r.pending[i], true); err != nil {
				return err
			}
		}
	}
	return nil
}

// Rest gives up the reader's descriptor until the next Drain. What is rotated away or removed meanwhile is missed.
func (r *Reader) Rest() {
	if r.file != nil {
		r.Close()
		r.file, r.resting = nil, true
	}
}

func (r *Reader) wake() error {
	if !r.resting {
		return nil
	}
	switch file, err := os.Open(segmentPath(r.dir, r.number)); {
	case errors.Is(err, fs.ErrNotExist):
		r.number-- // so that the next segment marks the gap
	case err != nil:
		return err
	default:
		r.file, r.segment.file = file, file
	}
	r.resting = false
	return nil
}

// Close releases the open segment.
func (r *Reader) Close() {
	if r.file != nil {
		r.file.Close()
	}
}
