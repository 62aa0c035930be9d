package logfile

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"tutti/internal/stack"
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// follower is a reader with what it has emitted.
type follower struct {
	*Reader
	lines []stack.LogLine
}

func follow(t rapid.TB, dir string, lines stack.LogRange) *follower {
	f := &follower{}
	var err error
	f.Reader, err = NewReader(dir, lines, func(line stack.LogLine) error {
		f.lines = append(f.lines, line)
		return nil
	})
	must(t, err)
	return f
}

func (f *follower) finish(t rapid.TB) []stack.LogLine {
	defer f.Close()
	must(t, f.Drain())
	must(t, f.Flush())
	return f.lines
}

func read(t rapid.TB, dir string, lines stack.LogRange) []stack.LogLine {
	return follow(t, dir, lines).finish(t)
}

func texts(lines []stack.LogLine) (all []string) {
	for _, line := range lines {
		if line.Note {
			line.Data = []byte("gap")
		}
		all = append(all, string(line.Data))
	}
	return all
}

func expect(t rapid.TB, got []stack.LogLine, want ...string) {
	t.Helper()
	if !slices.Equal(texts(got), want) {
		t.Fatalf("got %q, want %q", texts(got), want)
	}
}

func write(dir string, limits Limits, chunks ...string) {
	w := NewWriter(dir, limits)
	defer w.Release()
	for _, chunk := range chunks {
		w.Write(false, []byte(chunk))
	}
}

func scratch(t *rapid.T, root string) string {
	dir, err := os.MkdirTemp(root, "")
	must(t, err)
	return dir
}

var chunkOfOutput = rapid.Custom(func(t *rapid.T) string {
	return string(rapid.SliceOfN(rapid.SampledFrom([]byte("ab\n\n\r\x00\xff")), 1, 6).Draw(t, "bytes"))
})

func TestAnyChunkingGivesTheSameLines(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir := scratch(t, root)
		w := NewWriter(dir, Limits{SegmentSize: rapid.Int64Range(1, 200).Draw(t, "segment size"), Segments: 1000})
		defer w.Release()
		live, written := follow(t, dir, stack.LogRange{}), map[bool]string{}
		for _, chunk := range rapid.SliceOfN(chunkOfOutput, 0, 20).Draw(t, "chunks") {
			stderr := rapid.Bool().Draw(t, "stderr")
			w.Write(stderr, []byte(chunk))
			if written[stderr] += chunk; rapid.Bool().Draw(t, "drain") {
				must(t, live.Drain())
			}
		}
		for _, lines := range [][]stack.LogLine{live.finish(t), read(t, dir, stack.LogRange{})} {
			for _, stderr := range []bool{false, true} {
				stream := slices.DeleteFunc(slices.Clone(lines), func(l stack.LogLine) bool { return l.Stderr != stderr })
				expect(t, stream, slices.Collect(strings.Lines(written[stderr]))...)
			}
		}
	})
}

func TestTailGivesTheLastLinesWhole(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, chunks := scratch(t, root), rapid.SliceOfN(chunkOfOutput, 0, 12).Draw(t, "chunks")
		write(dir, Limits{SegmentSize: rapid.Int64Range(1, 100).Draw(t, "segment size"), Segments: 1000}, chunks...)
		all, tail := slices.Collect(strings.Lines(strings.Join(chunks, ""))), rapid.IntRange(0, 12).Draw(t, "tail")
		expect(t, read(t, dir, stack.LogRange{Tail: &tail}), all[max(0, len(all)-tail):]...)
	})
}

func TestSinceAndUntilIncludeTheirEnds(t *testing.T) {
	dir := t.TempDir()
	write(dir, DefaultLimits, "1\n", "2\n", "3\n", "4\n")
	all := read(t, dir, stack.LogRange{})
	expect(t, read(t, dir, stack.LogRange{Since: all[1].Time, Until: all[2].Time}), "2\n", "3\n")
	expect(t, read(t, dir, stack.LogRange{Since: all[2].Time.Add(time.Nanosecond)}), "4\n")
	expect(t, read(t, dir, stack.LogRange{Until: all[2].Time, Tail: new(1)}), "3\n")
}

func TestRotationIsBoundedAndMarked(t *testing.T) {
	dir, limits := t.TempDir(), Limits{SegmentSize: 1, Segments: 2}
	write(dir, limits, "1\n")
	slow := follow(t, dir, stack.LogRange{})
	must(t, slow.Drain())
	write(dir, limits, "2\n", "3\n", "4\n", "5\n")
	expect(t, slow.finish(t), "1\n", "gap", "4\n", "5\n")
	expect(t, read(t, dir, stack.LogRange{}), "gap", "4\n", "5\n")
	expect(t, read(t, dir, stack.LogRange{Tail: new(1)}), "5\n")
}

func TestRemovalIsMarkedOnlyForAReaderThatFellBehind(t *testing.T) {
	for size, want := range map[int64][]string{1: {"1\n", "gap"}, 100: {"1\n", "2\n"}} {
		dir := t.TempDir()
		w := NewWriter(dir, Limits{SegmentSize: size, Segments: 2})
		w.Write(false, []byte("1\n"))
		slow := follow(t, dir, stack.LogRange{})
		must(t, slow.Drain())
		w.Write(false, []byte("2\n"))
		w.Release()
		must(t, os.RemoveAll(dir))
		must(t, slow.Drain())
		expect(t, slow.finish(t), want...)
	}
}

func TestALineWithNoEndComesInBoundedPieces(t *testing.T) {
	dir, chunk := t.TempDir(), strings.Repeat("x", MaxChunk)
	write(dir, DefaultLimits, chunk, chunk, "end\n")
	if got := texts(read(t, dir, stack.LogRange{})); !slices.Equal(got, []string{chunk, chunk, "end\n"}) {
		t.Errorf("got %d other pieces", len(got))
	}
}

func TestATornFrameCostsOnlyItself(t *testing.T) {
	const frameSize = headerSize + len("torn\n")
	for kept := range frameSize {
		dir := t.TempDir()
		write(dir, DefaultLimits, "good\n", "torn\n")
		must(t, os.Truncate(segmentPath(dir, 1), int64(frameSize+kept)))
		write(dir, DefaultLimits, "next\n")
		expect(t, read(t, dir, stack.LogRange{}), "good\n", "next\n")
	}
}

func TestOutputThatCannotBeWrittenIsCounted(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "log")
	must(t, os.WriteFile(dir, nil, 0o600))
	w := NewWriter(dir, DefaultLimits)
	defer w.Release()
	w.Write(false, []byte("lost\n"))
	w.Write(true, []byte("too\n"))
	must(t, os.Remove(dir))
	w.Write(false, []byte("1\n"))
	w.Write(false, []byte("2\n"))
	lines := read(t, dir, stack.LogRange{})
	if expect(t, lines, "gap", "1\n", "2\n"); !strings.HasPrefix(string(lines[0].Data), "9 bytes") {
		t.Errorf("the note is %q", lines[0].Data)
	}
}

func TestWritingDoesNotUndoTheDeletionOfAStateFolder(t *testing.T) {
	state := filepath.Join(t.TempDir(), "state")
	dir := filepath.Join(state, "logs", "id")
	w := NewWriter(dir, DefaultLimits)
	defer w.Release()
	w.Write(false, []byte("lost\n"))
	if _, err := os.Stat(state); err == nil {
		t.Fatal("the state folder is back")
	}
	must(t, os.Mkdir(state, 0o700))
	w.Reopen()
	w.Write(false, []byte("kept\n"))
	expect(t, read(t, dir, stack.LogRange{}), "gap", "kept\n")
}

// FuzzReader damages the middle of a log. Whatever is there, the lines around it must come through.
func FuzzReader(f *testing.F) {
	whole := frame{kindStderr, time.Unix(1, 0), []byte("a\nb")}.appendTo(nil)
	f.Add(whole)
	f.Add(whole[:headerSize+1])
	f.Add(frame{kindGap, time.Unix(1, 0), nil}.appendTo(whole))
	f.Add(fmt.Append(nil, "o12345678\xff\xff\xff\xffdata"))
	f.Fuzz(func(t *testing.T, segment []byte) {
		dir := t.TempDir()
		write(dir, DefaultLimits, "first\n")
		must(t, os.WriteFile(segmentPath(dir, 2), segment, 0o600))
		write(dir, DefaultLimits, "\nlast\n")
		if got := texts(read(t, dir, stack.LogRange{})); len(got) < 3 || got[0] != "first\n" || !slices.Contains(got, "last\n") {
			t.Errorf("got %q", got)
		}
		read(t, dir, stack.LogRange{Tail: new(3)})
	})
}
