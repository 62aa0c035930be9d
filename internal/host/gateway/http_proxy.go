package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"time"

	"tutti/internal/host/gateway/guard"
)

// flushDelay is how long a part of an answer waits for the next, so that a small answer takes one write.
const flushDelay = 2 * time.Millisecond

var (
	errCallerLeft = errors.New("the caller left")
	errClosed     = errors.New("the endpoint was closed")
)

// httpProxy relays each request to one backend, and records it.
type httpProxy struct {
	name, endpoint string
	book           *book
	life           context.Context
	balancer       *balancer
	load           *workload
}

// exchange is one request on its way to a backend, and the answer on its way back.
type exchange struct {
	*httpProxy
	writer  http.ResponseWriter
	request *http.Request
	// visit is nil for a request to the endpoint's own port or socket.
	visit  *visit
	record *record
	proxy  httputil.ReverseProxy
	// upload is nil for a request without a body.
	upload *upload
	// These are set once a backend has answered. The proxy edits the response, so body and challenge keep what it drops.
	backend   *backend
	response  *http.Response
	body      io.Closer
	challenge []string
	// failure is why the gateway answered in the backend's place, or why the answer broke off.
	failure error
}

func (p *httpProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) { p.serve(w, r, nil) }

func (p *httpProxy) serve(w http.ResponseWriter, r *http.Request, v *visit) {
	p.load.heap.count()
	p.load.open.Add(1)
	defer p.load.open.Add(-1)
	ctx, cancel := whileListening(r)
	defer cancel()
	defer context.AfterFunc(p.life, cancel)()
	x := &exchange{httpProxy: p, writer: w, request: r, visit: v}
	x.proxy = httputil.ReverseProxy{
		Rewrite: keepAsSent, Transport: x, ModifyResponse: x.prepareAnswer, ErrorHandler: x.refuse, BufferPool: bufferPool{}, ErrorLog: unlogged,
	}
	if v == nil {
		x.record = p.book.begin(p.endpoint, r, callerOf(r.Context()), false)
	} else {
		book := p.book
		if v.probe.isProbe() {
			book = newJournal().book("") // which nobody reads
		}
		x.record, x.proxy.Rewrite = book.begin(p.endpoint, r, v.caller, v.withoutBodies), v.rewrite
	}
	// The proxy tells the caller of an incomplete body by a panic, which breaks the connection or stream.
	complete := false
	defer func() { x.end(complete) }()
	x.proxy.ServeHTTP(answerWriter{w, r}, r.WithContext(ctx))
	complete = true
}

// RoundTrip returns when the head of a backend's final answer has arrived.
func (x *exchange) RoundTrip(out *http.Request) (_ *http.Response, err error) {
	if out.Body != nil {
		_ = http.NewResponseController(x.writer).EnableFullDuplex() // both of net/http's servers can
		x.upload = newUpload(x.request, x.record, x.visit != nil)
	}
	// A browser speaks HTTP/2 to any site, whatever its backend can. Only gRPC cannot do without.
	http2 := out.ProtoMajor == 2 && (x.visit == nil || guard.IsGRPC(out))
	send := func(b *backend) (err error) {
		x.response, err = b.roundTrip(out, x.upload, http2) //nolint:bodyclose // end closes it
		return err
	}
	if x.backend, err = x.balancer.tryEach(send); unavailable(err) {
		x.backend, err = x.balancer.hold(out.Context(), send)
	}
	if err != nil {
		return nil, err
	}
	x.body, x.challenge = x.response.Body, x.response.Header["Proxy-Authenticate"]
	if x.response.StatusCode < http.StatusContinue {
		return nil, fmt.Errorf("%d is not a status", x.response.StatusCode)
	}
	x.record.answer(x.backend.address, x.response.StatusCode, x.response.Header)
	return x.response, nil
}

func (x *exchange) prepareAnswer(response *http.Response) error {
	if response.StatusCode == http.StatusSwitchingProtocols {
		return nil
	}
	response.Body = answerBody{response.Body, x}
	// An empty answer must stay in one piece: that is how gRPC reports an error.
	if response.ContentLength != 0 {
		x.proxy.FlushInterval = flushDelay
	}
	response.Header["Proxy-Authenticate"] = x.challenge
	// net/http makes up none of these where it finds the name without a value.
	header := x.writer.Header()
	header["Date"], header["Content-Type"] = nil, nil
	if x.request.ProtoMajor == 2 {
		header["Content-Length"] = nil
	}
	x.addOwnFields(ByBackend)
	return nil
}

// addOwnFields gives up an HTTP/1 connection whose answer begins before its request has ended, since what is left
// of the body could be taken for the next request. On HTTP/2, net/http makes a GOAWAY of the same field.
func (x *exchange) addOwnFields(who Answerer) {
	if x.request.ProtoMajor == 1 && x.upload != nil && !x.upload.isComplete() || x.load.leaving.Load() {
		x.writer.Header().Set("Connection", "close")
	}
	if x.visit != nil {
		x.visit.probe.answer(x.writer.Header(), who)
	}
}

func (x *exchange) refuse(_ http.ResponseWriter, out *http.Request, err error) {
	status := http.StatusBadGateway
	switch {
	case out.Context().Err() != nil:
		panic(http.ErrAbortHandler) // there is no one left to answer
	case unavailable(err):
		status = http.StatusServiceUnavailable
	case errors.Is(err, guard.ErrSlowBody):
		status = http.StatusRequestTimeout
	case x.upload != nil && x.upload.isBroken():
		status, err = http.StatusBadRequest, fmt.Errorf("cannot read the request's body: %w", err)
	default:
		err = fmt.Errorf("the replica gave no valid answer: %w", err)
	}
	x.addOwnFields(ByRoute)
	message := fmt.Sprintf("tutti: %s: %v", x.name, err)
	if x.visit != nil && x.visit.public {
		message = http.StatusText(status) // the reason names services and addresses
	}
	http.Error(x.writer, message, status)
	x.record.answer("", status, x.writer.Header())
	x.record.passed(&x.record.response, []byte(message+"\n"))
	x.failure = err
}

func (x *exchange) end(complete bool) {
	var trailer http.Header
	switch {
	case complete && x.failure == nil:
		trailer = x.response.Trailer
	case complete:
	case x.failure != nil:
		_ = http.NewResponseController(x.writer).Flush() // so that the caller gets as much as came
	case x.life.Err() != nil:
		x.failure = errClosed
	default:
		x.failure = errCallerLeft
	}
	if x.backend != nil {
		_ = x.body.Close()
		x.backend.release()
	}
	x.record.end(trailer, x.failure)
}

// answerBody records the backend's body as it passes.
type answerBody struct {
	io.ReadCloser
	x *exchange
}

func (b answerBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.x.record.passed(&b.x.record.response, p[:n])
	if err != nil && !errors.Is(err, io.EOF) && b.x.response.Request.Context().Err() == nil {
		b.x.failure = fmt.Errorf("the answer broke off: %w", err)
	}
	return n, err
}
