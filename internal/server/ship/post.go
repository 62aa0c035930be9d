package ship

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/klauspost/compress/zstd"

	"tutti/internal/stack"
	"tutti/internal/text"
)

// window is how far back the compression looks, which both sides hold in memory.
const window = 2 << 20

// post makes one round trip. attach, if set, adds blobs to the message.
func (s *Sender) post(ctx context.Context, route string, message any, attach func(*tar.Writer) error, reply any) error {
	in, out := io.Pipe()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://server"+route, in)
	if err != nil {
		return err
	}
	written := make(chan error, 1)
	go func() {
		err := writeRequest(out, message, attach)
		out.CloseWithError(err)
		written <- err
	}()
	response, err := s.Client.Do(request)
	if err == nil {
		err = readReply(response, reply)
	} else {
		err = cut(err)
	}
	in.Close()
	if local := <-written; local != nil && !errors.Is(local, io.ErrClosedPipe) {
		err = local
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

func writeRequest(out io.Writer, message any, attach func(*tar.Writer) error) error {
	encoded, err := json.Marshal(message)
	if err != nil {
		return err
	}
	level := zstd.SpeedDefault
	if attach == nil { // its tables take less time to set up
		level = zstd.SpeedFastest
	}
	compressor, err := zstd.NewWriter(out, zstd.WithEncoderLevel(level), zstd.WithWindowSize(window), zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true))
	if err != nil {
		return err
	}
	archive := tar.NewWriter(compressor)
	if err := archive.WriteHeader(&tar.Header{Name: "message", Size: int64(len(encoded))}); err != nil {
		return err
	}
	if _, err := archive.Write(encoded); err != nil {
		return err
	}
	if attach != nil {
		if err := attach(archive); err != nil {
			return err
		}
	}
	return cmp.Or(archive.Close(), compressor.Close())
}

func readReply(response *http.Response, reply any) error {
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxMessage))
	if err != nil {
		return cut(err)
	}
	if response.StatusCode == http.StatusOK {
		return json.Unmarshal(body, reply)
	}
	var refused refusal
	if json.Unmarshal(body, &refused) != nil || refused.Reason == "" {
		refused = refusal{"the server answered a transfer with " + response.Status, "use the same version of tutti here and on the server"}
	}
	return &stack.Failure{Reason: text.OneLine(refused.Reason), Next: text.OneLine(refused.Next)}
}

// ErrCut is in the chain of an error of the link to the server.
var ErrCut = errors.New("the transfer to the server was cut")

func cut(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return fmt.Errorf("%w (%w); nothing has changed there, and the same command resumes it", ErrCut, err)
}
