package docker

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"tutti/internal/stack"
)

func TestFramesBecomeLines(t *testing.T) {
	var stream []byte
	frame := func(kind byte, message string) {
		stream = append(binary.BigEndian.AppendUint32(append(stream, kind, 0, 0, 0), uint32(len(message))), message...)
	}
	long := strings.Repeat("x", 100<<10)
	frame(1, "2026-01-02T03:04:05.000000006Z one two\n")
	frame(2, "2026-01-02T03:04:07.000000008Z "+long)
	frame(1, "2026-01-02T03:04:09.000000000Z \n")
	frame(3, "the log is damaged")

	var lines []stack.LogLine
	err := splitFrames(iotest.HalfReader(bytes.NewReader(stream)), &messageWriter{emit: func(line stack.LogLine) error {
		lines = append(lines, line)
		return nil
	}})
	var got []string
	for _, line := range lines { // only now, to show that none has overwritten another
		got = append(got, fmt.Sprintf("%d.%d %t %s", line.Time.Second(), line.Time.Nanosecond(), line.Stderr, line.Data))
	}
	if want := []string{"5.6 false one two\n", "7.8 true " + long, "9.0 false \n"}; !slices.Equal(got, want) {
		t.Errorf("got %.40q", got)
	}
	if err == nil || !strings.Contains(err.Error(), "the log is damaged") {
		t.Errorf("got the error %v", err)
	}
}
