package gateway

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
)

// switchProtocols passes on a 101 and then tunnels until both sides are done or ctx ends. It returns an error
// only while the caller can still be answered.
func (x *exchange) switchProtocols(ctx context.Context) error {
	upstream, switched := x.response.Body.(duplex)
	if !switched || !asksForUpgrade(x.request) {
		return errors.New("it switched to a protocol that was not asked for")
	}
	// The body and the new protocol share the caller's connection, so the one must end before the other begins.
	if x.upload != nil && !x.upload.isComplete() {
		return errors.New("it switched protocols before the request had ended")
	}
	conn, buffered, err := http.NewResponseController(x.writer).Hijack()
	if err != nil {
		return err
	}
	// A write that fails here fails again in the tunnel, which then ends.
	_, _ = fmt.Fprintf(buffered, "HTTP/1.1 %s\r\n", x.response.Status)
	_ = x.response.Header.Write(buffered)
	_, _ = buffered.WriteString("\r\n")
	_ = buffered.Flush()
	tunnel(ctx, hijacked{conn.(duplex), buffered.Reader}, upstream)
	return nil
}

// hijacked begins with what the server had read past the request.
type hijacked struct {
	duplex
	early *bufio.Reader
}

func (h hijacked) Read(p []byte) (int, error) {
	if h.early.Buffered() > 0 {
		return h.early.Read(p)
	}
	return h.duplex.Read(p)
}
