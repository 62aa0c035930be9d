// Package logfile keeps a host process's output on disk: its bytes as they came, with their time and stream,
// in numbered segments of which only the newest few are kept.
package logfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A segment is a series of frames: a kind byte, the time in nanoseconds (8 bytes), the length (4 bytes), both
// big-endian, and the data. A frame holds what one read returned, so writing never looks for line ends.
const (
	headerSize = 13
	// MaxChunk is the most data that a frame holds, and the size at which a long line is cut into pieces.
	MaxChunk = 64 << 10
)

type kind byte

const (
	kindStdout kind = 'o'
	kindStderr kind = 'e'
	// kindGap holds a note that output was lost. With no note it ends a segment that is full.
	kindGap kind = 'g'
)

type frame struct {
	kind kind
	time time.Time
	data []byte
}

func (f frame) appendTo(buffer []byte) []byte {
	buffer = append(buffer, byte(f.kind))
	buffer = binary.BigEndian.AppendUint64(buffer, uint64(f.time.UnixNano()))
	buffer = binary.BigEndian.AppendUint32(buffer, uint32(len(f.data)))
	return append(buffer, f.data...)
}

// segmentReader reads the frames of one segment, which may still be growing.
type segmentReader struct {
	file   io.ReaderAt
	offset int64
	buffer []byte
	unread []byte
}

// next returns io.EOF where no whole frame follows. The frame's data is valid until the next call.
func (r *segmentReader) next() (frame, error) {
	if f, ok := r.take(); ok {
		return f, nil
	}
	if r.buffer == nil {
		r.buffer = make([]byte, headerSize+MaxChunk)
	}
	n, err := r.file.ReadAt(r.buffer, r.offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return frame{}, err
	}
	r.unread = r.buffer[:n]
	if f, ok := r.take(); ok {
		return f, nil
	}
	return frame{}, io.EOF
}

func (r *segmentReader) take() (frame, bool) {
	if len(r.unread) < headerSize {
		return frame{}, false
	}
	k, end := kind(r.unread[0]), headerSize+int(binary.BigEndian.Uint32(r.unread[9:]))
	if k != kindStdout && k != kindStderr && k != kindGap || end > len(r.unread) {
		return frame{}, false
	}
	f := frame{kind: k, time: time.Unix(0, int64(binary.BigEndian.Uint64(r.unread[1:]))), data: r.unread[headerSize:end]}
	r.unread, r.offset = r.unread[end:], r.offset+int64(end)
	return f, true
}

func segmentPath(dir string, number int) string {
	return filepath.Join(dir, fmt.Sprintf("%06d.log", number))
}

// segments lists the numbers of the segments in dir, oldest first.
func segments(dir string) ([]int, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var numbers []int
	for _, entry := range entries {
		if number, err := strconv.Atoi(strings.TrimSuffix(entry.Name(), ".log")); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, nil
}
