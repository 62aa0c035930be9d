package logfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// Limits caps a log at Segments files of SegmentSize bytes.
type Limits struct {
	SegmentSize int64 `json:"segment_size"`
	Segments    int   `json:"segments"`
}

// DefaultLimits are those of Docker's `local` log driver.
var DefaultLimits = Limits{SegmentSize: 20 << 20, Segments: 5}

// Writer appends to a log. It never fails: a full disk must not stall or end the process that logs, so what
// cannot be written is counted, and the gap is marked when writing works again.
type Writer struct {
	dir    string
	limits Limits

	mu      sync.Mutex
	file    *os.File
	number  int
	size    int64
	last    time.Time
	dropped int
	buffer  []byte
}

// NewWriter returns a writer that begins a new segment in dir, since a predecessor may have left half a frame.
func NewWriter(dir string, limits Limits) *Writer { return &Writer{dir: dir, limits: limits} }

// Write appends at most MaxChunk bytes of output.
func (w *Writer) Write(stderr bool, data []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.buffer = w.buffer[:0]
	if w.dropped > 0 {
		note := fmt.Appendf(nil, "%d bytes of output are missing here: they could not be written to disk\n", w.dropped)
		w.buffer = frame{kindGap, w.tick(), note}.appendTo(w.buffer)
	}
	k := kindStdout
	if stderr {
		k = kindStderr
	}
	w.buffer = frame{k, w.tick(), data}.appendTo(w.buffer)
	if w.flush() == nil {
		w.dropped = 0
	} else {
		w.dropped += len(data)
	}
}

// tick gives every frame a later time than the last, so that a reader can resume from a time.
func (w *Writer) tick() time.Time {
	now := time.Now().Round(0)
	if !now.After(w.last) {
		now = w.last.Add(time.Nanosecond)
	}
	w.last = now
	return now
}

func (w *Writer) flush() error {
	if w.number == 0 || w.size >= w.limits.SegmentSize {
		if err := w.rotate(); err != nil {
			return err
		}
	}
	if w.file == nil {
		file, err := os.OpenFile(segmentPath(w.dir, w.number), os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		w.file = file
	}
	if w.size+int64(len(w.buffer)) >= w.limits.SegmentSize {
		w.buffer = frame{kind: kindGap, time: w.last}.appendTo(w.buffer)
	}
	if _, err := w.file.WriteAt(w.buffer, w.size); err != nil {
		_ = w.file.Truncate(w.size) // if half a frame stays, the next write covers it
		return err
	}
	w.size += int64(len(w.buffer))
	return nil
}

// makeFolder makes the log's own folder and the one that holds all logs. Making more would undo the deletion of a state folder.
func (w *Writer) makeFolder() error {
	for _, dir := range []string{filepath.Dir(w.dir), w.dir} {
		if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func (w *Writer) rotate() error {
	if err := w.makeFolder(); err != nil {
		return err
	}
	numbers, err := segments(w.dir)
	if err != nil {
		return err
	}
	w.release()
	w.number, w.size = slices.Max(append(numbers, 0))+1, 0
	for _, number := range numbers {
		if number <= w.number-w.limits.Segments {
			_ = os.Remove(segmentPath(w.dir, number)) // the next rotation tries again
		}
	}
	return nil
}

// Release closes the file until the next write.
func (w *Writer) Release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.release()
	w.buffer = nil
}

// Reopen makes the next write begin a new segment, for when the folder has been deleted.
func (w *Writer) Reopen() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.release()
	w.number = 0
}

func (w *Writer) release() {
	if w.file != nil {
		w.file.Close()
		w.file = nil
	}
}
