package api

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"tutti/internal/core"
	"tutti/internal/host/background"
	"tutti/internal/stack"
)

// A command gets its log lines packed, since JSON would cost it more than the engine spends on them. A line is its
// flags, the number of its instance in the batch, its time and its data. An instance's names follow its first number.

const (
	packedStderr = 1 << iota
	packedNote
	packedStatus
)

// packedParams are what only a command asks for.
type packedParams struct {
	logParams
	AttachedOnly bool `query:"attached_only"`
}

func (c *call) packedLogs(p packedParams) error {
	query := p.query()
	query.AttachedOnly = p.AttachedOnly
	return background.SendFrames(c.w, c.r, func(send func([]byte) error) error {
		var frame []byte
		err := c.core.Logs(c.ctx, c.ref, query, func(lines []stack.LogLine) error {
			frame = packLines(frame[:0], lines)
			return send(frame)
		})
		if err != nil {
			return c.problem(err)
		}
		return nil
	})
}

// readLogs passes on the selected lines in batches, which are valid until each returns. The next daemon goes on from the last.
func (c *Client) readLogs(ctx context.Context, ref core.Ref, logs core.LogQuery, each func([]stack.LogLine) error) error {
	p := packedParams{
		logParams{selectionParams(logs.Selection), periodParams{logs.Since, logs.Until}, logs.Tail, logs.Follow, logs.UntilQuiet, logs.Operation},
		logs.AttachedOnly,
	}
	var lines []stack.LogLine
	return c.retry(ctx, func() error {
		return background.Frames(ctx, c.daemon, prefix+stackPath(ref, "/logs.packed", p), func(frame []byte) (err error) {
			if lines, err = unpackLines(lines[:0], frame); err != nil || len(lines) == 0 {
				return err
			}
			p.Since, p.Tail, p.Operation = lines[len(lines)-1].Time.Add(time.Nanosecond), nil, ""
			return each(lines)
		})
	})
}

func packLines(frame []byte, lines []stack.LogLine) []byte {
	type source struct{ service, instance string }
	numbers := map[source]uint64{}
	for i := range lines {
		line, flags := &lines[i], uint64(0)
		for bit, set := range [...]bool{line.Stderr, line.Note, line.Status} {
			if set {
				flags |= 1 << bit
			}
		}
		number, known := numbers[source{line.Service, line.Instance}]
		if !known {
			number = uint64(len(numbers))
			numbers[source{line.Service, line.Instance}] = number
		}
		if frame = binary.AppendUvarint(binary.AppendUvarint(frame, flags), number); !known {
			frame = appendSized(appendSized(frame, line.Service), line.Instance)
		}
		frame = binary.AppendUvarint(binary.AppendUvarint(frame, uint64(line.Time.Unix())), uint64(line.Time.Nanosecond()))
		frame = appendSized(frame, line.Data)
	}
	return frame
}

func appendSized[Bytes string | []byte](frame []byte, data Bytes) []byte {
	return append(binary.AppendUvarint(frame, uint64(len(data))), data...)
}

// unpackLines appends lines whose data is part of the frame.
func unpackLines(lines []stack.LogLine, frame []byte) ([]stack.LogLine, error) {
	var sources []stack.LogLine
	for in := (unpacker{rest: frame}); len(in.rest) > 0; {
		flags, number := in.number(), in.number()
		if number == uint64(len(sources)) {
			sources = append(sources, stack.LogLine{Service: string(in.sized()), Instance: string(in.sized())})
		}
		at, data := time.Unix(int64(in.number()), int64(in.number())).UTC(), in.sized()
		if in.broken || number >= uint64(len(sources)) {
			return nil, errors.New("the daemon has sent log lines that cannot be read; `tutti daemon stop` ends one of another version")
		}
		line := sources[number]
		line.Time, line.Data = at, data
		line.Stderr, line.Note, line.Status = flags&packedStderr != 0, flags&packedNote != 0, flags&packedStatus != 0
		lines = append(lines, line)
	}
	return lines, nil
}

// unpacker yields nothing more once it is broken.
type unpacker struct {
	rest   []byte
	broken bool
}

func (u *unpacker) number() uint64 {
	n, size := binary.Uvarint(u.rest)
	if size <= 0 {
		u.rest, u.broken = nil, true
		return 0
	}
	u.rest = u.rest[size:]
	return n
}

func (u *unpacker) sized() (data []byte) {
	size := u.number()
	if size > uint64(len(u.rest)) {
		u.rest, u.broken = nil, true
		return nil
	}
	data, u.rest = u.rest[:size:size], u.rest[size:]
	return data
}
