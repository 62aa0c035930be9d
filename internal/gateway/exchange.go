package gateway

import (
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"strings"
	"sync"
)

// exchange is one request on its way to a backend, and the answer on its way back.
type exchange struct {
	writer  http.ResponseWriter
	request *http.Request
	// header is the request's, as a backend gets it.
	header http.Header
	// upload is nil for a request without a body.
	upload   *upload
	response *http.Response
	trace    httptrace.ClientTrace

	// Interim answers are written from a transport's goroutines, which may outlive the wait for the final one.
	interim     sync.Mutex
	interimOver bool
}

func newExchange(w http.ResponseWriter, r *http.Request) *exchange {
	x := &exchange{writer: w, request: r, header: forwardedHeader(r)}
	x.trace.Got1xxResponse = func(status int, header textproto.MIMEHeader) error {
		if status != http.StatusContinue { // that one is sent when the transport asks for the body
			x.writeInterim(status, http.Header(header))
		}
		return nil
	}
	if r.ContentLength == 0 {
		return x
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // both of net/http's servers can
	x.upload = newUpload(r)
	x.trace.GotConn = func(got httptrace.GotConnInfo) { x.upload.sendOn(got.Conn) }
	if r.Header.Get("Expect") != "" {
		x.upload.invite = func() { x.writeInterim(http.StatusContinue, nil) }
	} else {
		x.upload.readAhead()
	}
	return x
}

// send returns when the head of the backend's final answer has arrived. The transport itself repeats a request
// that meets a stale connection, if it had written nothing or the method is safe.
func (x *exchange) send(b *backend) (err error) {
	in := x.request
	out := (&http.Request{
		Method: in.Method, URL: targetAt(b.address, in), Host: in.Host, Header: x.header, ContentLength: in.ContentLength,
		ProtoMajor: 1, ProtoMinor: 1, // without which a transport does not wait for 100 Continue
	}).WithContext(httptrace.WithClientTrace(in.Context(), &x.trace))
	if x.upload != nil {
		out.TransferEncoding, out.Trailer, out.GetBody = in.TransferEncoding, x.upload.trailer, x.upload.open
		if out.Body, err = x.upload.open(); err != nil {
			return err
		}
	}
	transport := b.http1
	if in.ProtoMajor == 2 {
		transport = b.http2
	}
	x.response, err = transport.RoundTrip(out)
	return err
}

// targetAt returns a URL that is sent just as the caller wrote it.
func targetAt(address string, in *http.Request) *url.URL {
	target := &url.URL{Scheme: "http", Host: address}
	if strings.HasPrefix(in.RequestURI, "//") { // as an opaque URL, this would name a host
		target.Path, target.RawPath, target.RawQuery, target.ForceQuery = in.URL.Path, in.URL.RawPath, in.URL.RawQuery, in.URL.ForceQuery
	} else {
		target.Opaque = in.RequestURI
	}
	return target
}

func (x *exchange) writeInterim(status int, header http.Header) {
	x.interim.Lock()
	defer x.interim.Unlock()
	if x.interimOver || !x.request.ProtoAtLeast(1, 1) {
		return
	}
	maps.Copy(x.writer.Header(), header)
	x.writer.WriteHeader(status)
	clear(x.writer.Header())
}

func (x *exchange) endInterim() {
	x.interim.Lock()
	defer x.interim.Unlock()
	x.interimOver = true
}

// closeIfStillUploading gives up an HTTP/1 connection whose answer begins before its request has ended, since
// what is left of the body could be taken for the next request.
func (x *exchange) closeIfStillUploading() {
	if x.request.ProtoMajor == 1 && x.upload != nil && !x.upload.isComplete() {
		x.writer.Header().Set("Connection", "close")
	}
}
