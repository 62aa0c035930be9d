package logfile

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"tutti/internal/stack"
)

// FuzzFrames takes any bytes for a segment. The frames that are read must be just what it starts with.
func FuzzFrames(f *testing.F) {
	two := frame{kindGap, time.Unix(0, -1), nil}.appendTo(frame{kindStdout, time.Unix(1, 0), []byte("a\nb")}.appendTo(nil))
	f.Add(two)
	f.Add(two[:len(two)-1])
	f.Add(append(slices.Clone(two), "e12345678\xff\xff\xff\xffdata"...))
	f.Fuzz(func(t *testing.T, segment []byte) {
		var again []byte
		for reader := (segmentReader{file: bytes.NewReader(segment)}); ; {
			next, err := reader.next()
			if errors.Is(err, io.EOF) {
				break
			}
			must(t, err)
			again = next.appendTo(again)
		}
		if !bytes.HasPrefix(segment, again) {
			t.Fatalf("its frames are %q", again)
		}
		if rest := (segmentReader{unread: segment[len(again):]}); len(segment) <= MaxChunk {
			if left, whole := rest.take(); whole {
				t.Fatalf("the frame %q was left", left.data)
			}
		}
	})
}

// FuzzOutput writes in pieces whose sizes and streams the cuts give, and must read the same back, whole and as a tail.
func FuzzOutput(f *testing.F) {
	f.Add("one\ntwo\r\n\n\x00\xffthree", []byte{2, 5, 9}, uint8(20), uint8(2))
	f.Add("o\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x02a\n", []byte{26}, uint8(0), uint8(0))
	f.Fuzz(func(t *testing.T, output string, cuts []byte, segmentSize, tail uint8) {
		dir, written := t.TempDir(), map[bool]string{}
		w := NewWriter(dir, Limits{SegmentSize: int64(segmentSize) + 1, Segments: 100})
		defer w.Release()
		for _, cut := range cuts[:min(len(cuts), 16)] {
			if stderr, piece := cut&1 == 1, output[:min(len(output), int(cut>>1))]; piece != "" {
				w.Write(stderr, []byte(piece))
				output, written[stderr] = output[len(piece):], written[stderr]+piece
			}
		}
		all := read(t, dir, stack.LogRange{})
		last := read(t, dir, stack.LogRange{Tail: new(int(tail))})
		if len(last) != min(len(all), int(tail)) {
			t.Fatalf("the last %d of %q are %q", tail, texts(all), texts(last))
		}
		for _, stderr := range []bool{false, true} {
			isOther := func(line stack.LogLine) bool { return line.Stderr != stderr }
			expect(t, slices.DeleteFunc(slices.Clone(all), isOther), slices.Collect(strings.Lines(written[stderr]))...)
			if end := strings.Join(texts(slices.DeleteFunc(slices.Clone(last), isOther)), ""); !strings.HasSuffix(written[stderr], end) {
				t.Fatalf("%q does not end in %q", written[stderr], end)
			}
		}
	})
}
