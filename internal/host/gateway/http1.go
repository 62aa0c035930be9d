package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
)

var errNoAnswer = errors.New("the connection ended first")

// sendHTTP1 returns when the head of the backend's final answer has arrived. It works on the handler's own
// goroutine: http.Transport hands each request between three, which costs a quarter of the gateway's time.
func (x *exchange) sendHTTP1(b *backend) error {
	if conn := b.http1.take(); conn != nil {
		err := x.roundTrip(b, conn)
		if !errors.Is(err, errNoAnswer) || !isIdempotent(x.request) || x.request.Context().Err() != nil {
			return err
		}
	}
	conn, err := b.dial()
	if err != nil {
		return err
	}
	return x.roundTrip(b, newHTTP1Conn(conn))
}

func isIdempotent(r *http.Request) bool {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return r.Header.Get("Idempotency-Key") != ""
}

// http1Trip is one request's use of a connection. It serves as the response's body, and closing it ends the use.
type http1Trip struct {
	conn *http1Conn
	pool *http1Pool
	// detach keeps the caller's leaving from closing the connection, unless it already has.
	detach func() bool
	// sender is nil for a request without a body.
	sender *bodySender

	response *http.Response
	body     io.Reader
	finished bool
}

func (x *exchange) roundTrip(b *backend, conn *http1Conn) error {
	trip := &http1Trip{conn: conn, pool: &b.http1, detach: context.AfterFunc(x.request.Context(), func() { _ = conn.Close() })}
	err := trip.send(x, b.address)
	if err == nil {
		err = trip.receive(x)
	}
	if err != nil {
		_ = trip.Close()
		return err
	}
	x.response = trip.response
	return nil
}

// send leaves a failed write for receive to find, since a backend may answer and close without reading it all.
func (t *http1Trip) send(x *exchange, address string) (err error) {
	x.writeRequestHead(t.conn.writer, address)
	if x.upload == nil {
		_ = t.conn.writer.Flush()
		return nil
	}
	t.sender, err = startBodySender(t.conn, x.upload)
	return err
}

func (t *http1Trip) receive(x *exchange) error {
	t.conn.budget.N = maxHeaderBytes
	if _, err := t.conn.reader.Peek(1); err != nil {
		return fmt.Errorf("%w (%w)", errNoAnswer, err)
	}
	for ; ; t.conn.budget.N = maxHeaderBytes {
		response, err := http.ReadResponse(t.conn.reader, x.request)
		if err != nil {
			return err
		}
		switch status := response.StatusCode; {
		case status < http.StatusContinue:
			return fmt.Errorf("%d is not a status", status)
		case status == http.StatusContinue:
			if t.sender != nil {
				t.sender.proceed()
			}
		case status < http.StatusOK && status != http.StatusSwitchingProtocols:
			x.writeInterim(status, response.Header)
		default:
			t.conn.budget.N = math.MaxInt64
			t.response, t.body, response.Body = response, response.Body, t
			return nil
		}
	}
}

func (t *http1Trip) Read(p []byte) (int, error) {
	n, err := t.body.Read(p)
	t.finished = errors.Is(err, io.EOF)
	return n, err
}

func (t *http1Trip) Close() error {
	attached := t.detach()
	sent := t.sender == nil || t.sender.stop()
	if attached && sent && t.finished && !t.response.Close {
		t.pool.put(t.conn)
	} else {
		_ = t.conn.Close()
	}
	return nil
}
