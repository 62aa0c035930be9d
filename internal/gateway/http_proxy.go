package gateway

import (
	"context"
	"fmt"
	"net/http"
)

// httpProxy relays each request to one backend. It stands in for httputil.ReverseProxy, which rewrites queries
// and forwarding headers, loses a request's trailers, and holds back parts of a body whose length is known.
type httpProxy struct {
	name     string
	life     context.Context
	balancer *balancer
}

func (p *httpProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := newExchange(w, r)
	backend, err := p.balancer.tryEach(x.send)
	if unavailable(err) {
		backend, err = p.balancer.hold(r.Context(), x.send)
	}
	x.endInterim()
	if err != nil {
		p.refuse(x, err)
		return
	}
	defer backend.release()
	defer func() { _ = x.response.Body.Close() }()
	if x.response.StatusCode == http.StatusSwitchingProtocols {
		if err := x.switchProtocols(p.life); err != nil {
			p.refuse(x, err)
		}
	} else if err := x.relayResponse(); err != nil {
		// Only a broken connection or stream tells the caller that the body is incomplete.
		panic(http.ErrAbortHandler)
	}
}

func (p *httpProxy) refuse(x *exchange, err error) {
	status := http.StatusBadGateway
	switch {
	case x.request.Context().Err() != nil:
		panic(http.ErrAbortHandler)
	case unavailable(err):
		status = http.StatusServiceUnavailable
	case x.upload != nil && x.upload.isBroken():
		status, err = http.StatusBadRequest, fmt.Errorf("cannot read the request's body: %w", err)
	default:
		err = fmt.Errorf("the replica gave no valid answer: %w", err)
	}
	x.closeIfStillUploading()
	http.Error(x.writer, fmt.Sprintf("tutti: %s: %v", p.name, err), status)
}
