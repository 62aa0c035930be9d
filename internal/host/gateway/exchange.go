package gateway

import (
	"maps"
	"net/http"
	"sync"
)

// exchange is one request on its way to a backend, and the answer on its way back.
type exchange struct {
	writer  http.ResponseWriter
	request *http.Request
	// header is the request's, as a backend gets it; announced names its trailers.
	header    http.Header
	announced string
	// upload is nil for a request without a body.
	upload   *upload
	response *http.Response
	record   *record

	// Interim answers are also written from other goroutines, which may outlive the wait for the final one.
	interim     sync.Mutex
	interimOver bool
}

func newExchange(w http.ResponseWriter, r *http.Request, record *record) *exchange {
	x := &exchange{writer: w, request: r, record: record, header: forwardedHeader(r), announced: fieldNames(r.Trailer)}
	if r.ContentLength == 0 {
		return x
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // both of net/http's servers can
	x.upload = newUpload(r, record)
	if r.Header.Get("Expect") != "" && r.ProtoAtLeast(1, 1) {
		x.upload.invite = func() { x.writeInterim(http.StatusContinue, nil) }
	} else {
		x.upload.readAhead()
	}
	return x
}

// send speaks to the backend as the caller speaks to the gateway.
func (x *exchange) send(b *backend) error {
	if x.request.ProtoMajor == 2 {
		return x.sendHTTP2(b)
	}
	return x.sendHTTP1(b)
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
