package docker

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"tutti/internal/stack"
	"tutti/internal/text"
)

// Logs implements driver.Driver.
func (d *Driver) Logs(ctx context.Context, instance stack.Instance, lines stack.LogRange, emit func(stack.LogLine) error) error {
	// Podman rounds the times, and would repeat or miss a line at either end.
	var margin time.Duration
	if d.onPodman() {
		margin = time.Millisecond
	}
	options := client.ContainerLogsOptions{
		ShowStdout: true, ShowStderr: true, Timestamps: true, Follow: lines.Follow, Since: engineTime(lines.Since, -margin), Until: engineTime(lines.Until, margin),
	}
	if d.onTriton() {
		options.Tail = "all" // which it does not assume
	}
	if lines.Tail != nil {
		options.Tail = strconv.Itoa(*lines.Tail)
	}
	_, inspected := d.known(instance.ID)
	if inspected == nil {
		return nil
	}
	if !lines.Follow && (lines.Tail == nil || *lines.Tail > 1000) {
		ctx = inBulk(ctx)
	}
	stream, err := d.api().ContainerLogs(ctx, instance.ID, options)
	if err != nil {
		return plain(ignoreAbsent(err))
	}
	defer stream.Close()

	if d.onTriton() || d.onPodman() { // the first takes no account of times
		emit = between(lines.Since, lines.Until, emit)
	}
	out := &messageWriter{template: stack.LogLine{Service: instance.Service, Instance: instance.Name}, emit: emit}
	if inspected.Config.Tty {
		err = splitMessages(stream, out)
	} else {
		err = splitFrames(stream, out)
	}
	if errors.Is(err, errPastUntil) {
		return nil
	}
	return cmp.Or(context.Cause(ctx), err)
}

var errPastUntil = errors.New("past the end of the range")

func between(since, until time.Time, emit func(stack.LogLine) error) func(stack.LogLine) error {
	return func(line stack.LogLine) error {
		switch {
		case line.Time.Before(since):
			return nil
		case !until.IsZero() && line.Time.After(until):
			return errPastUntil
		}
		return emit(line)
	}
}

func engineTime(t time.Time, shift time.Duration) string {
	if t.IsZero() {
		return ""
	}
	t = t.Add(shift)
	return fmt.Sprintf("%d.%09d", t.Unix(), t.Nanosecond())
}

// messageWriter takes one message of the engine's log with each write: a time, a space, and a line or a piece of one.
type messageWriter struct {
	template stack.LogLine
	emit     func(stack.LogLine) error
	// block is what the lines' data is cut from, which spares each an allocation.
	block []byte
}

func (w *messageWriter) Write(message []byte) (int, error) {
	stamp, data, _ := bytes.Cut(message, []byte{' '})
	if len(data) > cap(w.block)-len(w.block) {
		w.block = make([]byte, 0, max(len(data), min(2*cap(w.block)+256, 32<<10)))
	}
	line, from := w.template, len(w.block)
	w.block = append(w.block, data...)
	line.Data = slices.Clip(w.block[from:])
	_ = line.Time.UnmarshalText(stamp) // a line with no time comes first
	return len(message), w.emit(line)
}

// splitFrames is stdcopy.StdCopy, which moves the whole of its buffer after each message.
func splitFrames(stream io.Reader, out *messageWriter) error {
	const headerSize, longest = 8, 64 << 20
	frames := bufio.NewScanner(stream)
	frames.Buffer(make([]byte, 32<<10), longest)
	frames.Split(func(data []byte, _ bool) (size int, frame []byte, _ error) {
		if len(data) >= headerSize {
			if size = headerSize + int(binary.BigEndian.Uint32(data[4:])); size <= len(data) {
				return size, data[:size], nil
			}
		}
		return 0, nil, nil
	})
	for frames.Scan() {
		kind, message := stdcopy.StdType(frames.Bytes()[0]), frames.Bytes()[headerSize:]
		if kind >= stdcopy.Systemerr {
			return fmt.Errorf("the engine says: %s", text.OneLine(string(message)))
		}
		out.template.Stderr = kind == stdcopy.Stderr
		if _, err := out.Write(message); err != nil {
			return err
		}
	}
	return frames.Err()
}

// splitMessages finds the messages in a terminal's log, which has no frames. The engine cuts a long line every
// 16 KiB, and gives each piece its time.
func splitMessages(stream io.Reader, out io.Writer) error {
	const stampAndPiece = len("2006-01-02T15:04:05.000000000Z ") + 16<<10
	for reader := bufio.NewReaderSize(stream, stampAndPiece); ; {
		message, err := reader.ReadSlice('\n')
		if len(message) > 0 {
			if _, err := out.Write(message); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}
