package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
)

// httpProxy relays each request to one backend. It stands in for httputil.ReverseProxy, which rewrites queries
// and forwarding headers, loses a request's trailers, and holds back parts of a body whose length is known.
type httpProxy struct {
	name, endpoint string
	book           *book
	life           context.Context
	balancer       *balancer
}

var (
	errCallerLeft = errors.New("the caller left")
	errClosed     = errors.New("the endpoint was closed")
)

func (p *httpProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := newExchange(w, r, p.book.begin(p.endpoint, r))
	complete, failure := p.relay(x)
	var trailer http.Header
	if failure == nil {
		trailer = x.response.Trailer
	}
	x.record.end(trailer, failure)
	if !complete {
		// Only a broken connection or stream tells the caller that the body is incomplete.
		panic(http.ErrAbortHandler)
	}
}

// relay reports whether the caller got a whole answer, which after a failure is the gateway's own.
func (p *httpProxy) relay(x *exchange) (complete bool, failure error) {
	backend, err := p.balancer.tryEach(x.send)
	if unavailable(err) {
		backend, err = p.balancer.hold(x.request.Context(), x.send)
	}
	x.endInterim()
	if err != nil {
		return p.refuse(x, err)
	}
	defer backend.release()
	defer func() { _ = x.response.Body.Close() }()
	x.record.answer(backend.address, x.response.StatusCode, x.response.Header)
	if x.response.StatusCode == http.StatusSwitchingProtocols {
		if err := x.switchProtocols(p.life); err != nil {
			return p.refuse(x, err)
		}
	} else if err := x.relayResponse(); err != nil {
		return false, cmp.Or(p.abandoned(x), fmt.Errorf("the answer broke off: %w", err))
	}
	return true, nil
}

// abandoned says why there is no one left to answer, or returns nil.
func (p *httpProxy) abandoned(x *exchange) error {
	switch {
	case x.request.Context().Err() == nil:
		return nil
	case p.life.Err() != nil:
		return errClosed
	}
	return errCallerLeft
}

func (p *httpProxy) refuse(x *exchange, err error) (complete bool, failure error) {
	if gone := p.abandoned(x); gone != nil {
		return false, gone
	}
	status := http.StatusBadGateway
	switch {
	case unavailable(err):
		status = http.StatusServiceUnavailable
	case x.upload != nil && x.upload.isBroken():
		status, err = http.StatusBadRequest, fmt.Errorf("cannot read the request's body: %w", err)
	default:
		err = fmt.Errorf("the replica gave no valid answer: %w", err)
	}
	x.closeIfStillUploading()
	message := fmt.Sprintf("tutti: %s: %v", p.name, err)
	http.Error(x.writer, message, status)
	x.record.answer("", status, x.writer.Header())
	x.record.passed(&x.record.response, []byte(message+"\n"))
	return true, err
}
