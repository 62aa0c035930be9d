package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
)

// switchProtocols passes on a 101 and then tunnels until both sides are done or ctx ends. It returns an error
// only while the caller can still be answered.
func (x *exchange) switchProtocols(ctx context.Context) error {
	trip, overHTTP1 := x.response.Body.(*http1Trip)
	if !overHTTP1 || !asksForUpgrade(x.request) {
		return errors.New("it switched to a protocol that was not asked for")
	}
	// The body and the new protocol share the connections, so the one must end before the other begins.
	if trip.sender != nil && !trip.sender.await() {
		return errors.New("it switched protocols and did not take the request's body")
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
	tunnel(ctx, withEarlyBytes{conn.(duplex), buffered.Reader}, withEarlyBytes{trip.conn.TCPConn, trip.conn.reader})
	return nil
}
