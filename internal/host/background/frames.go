package background

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
)

// SendFrames is SendLines for results that are too many to pay for JSON. Each goes between its length and a newline.
func SendFrames(w http.ResponseWriter, r *http.Request, produce func(send func(frame []byte) error) error) error {
	return SendLines(w, r, 0, func(send func([]byte) error) error {
		w.Header().Set("Content-Type", "application/octet-stream")
		var piece []byte
		return produce(func(frame []byte) error {
			piece = slices.Grow(piece[:0], binary.MaxVarintLen64+len(frame)+1)
			return send(append(binary.AppendUvarint(piece, uint64(len(frame))), frame...))
		})
	})
}

// Frames is Stream for what SendFrames sends. A frame is valid until each returns.
func Frames(ctx context.Context, c *Client, path string, each func(frame []byte) error) error {
	return receive(ctx, c, path, each, func(body io.Reader) func(*[]byte) error {
		reader, buffer := bufio.NewReader(body), []byte(nil)
		return func(frame *[]byte) error {
			size, err := binary.ReadUvarint(reader)
			if err != nil {
				return err
			} else if size > MaxBody {
				return fmt.Errorf("a frame has %d bytes", size)
			}
			buffer = slices.Grow(buffer[:0], int(size)+1)[:size+1]
			if _, err = io.ReadFull(reader, buffer); errors.Is(err, io.EOF) {
				return io.ErrUnexpectedEOF
			}
			*frame = buffer[:size]
			return err
		}
	})
}

// receive calls each for every result of a streaming GET. decoder returns what reads the next, or gives io.EOF.
func receive[Out any](ctx context.Context, c *Client, path string, each func(Out) error, decoder func(io.Reader) func(*Out) error) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	answered := c.guard(ctx, giveUp)
	response, err := c.send(ctx, http.MethodGet, path, nil)
	if answered(); err != nil {
		return err
	}
	defer response.Body.Close()
	for decode := decoder(response.Body); ; {
		var out Out
		switch err := decode(&out); {
		case errors.Is(err, io.EOF):
			if message, err := strconv.Unquote(response.Trailer.Get(errorTrailer)); err == nil {
				return errors.New(message)
			}
			return nil
		case err != nil:
			return c.broken(ctx, err)
		}
		if err := each(out); err != nil {
			return err
		}
	}
}
