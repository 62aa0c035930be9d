package gateway

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// headDelay is how long a head waits for the first bytes of its body, so that a small answer takes one write.
const headDelay = 2 * time.Millisecond

// relayResponse passes the backend's answer on as it arrives.
func (x *exchange) relayResponse() error {
	x.writeHead()
	if err := x.copyBody(); err != nil {
		return err
	}
	if len(x.response.Trailer) == 0 {
		return nil
	}
	// Without this, net/http would give a short body a length, which leaves no room for trailers.
	if err := x.flush(); err != nil {
		return err
	}
	header := x.writer.Header()
	for name, values := range x.response.Trailer {
		delete(header, name)
		header[http.TrailerPrefix+name] = values
	}
	return nil
}

func (x *exchange) writeHead() {
	header := x.writer.Header()
	maps.Copy(header, x.response.Header)
	removeHopByHop(header)
	withhold(header, "Date")
	withhold(header, "Content-Type")
	if x.request.ProtoMajor == 2 {
		withhold(header, "Content-Length")
	}
	if announced := x.response.Trailer; len(announced) > 0 {
		header.Set("Trailer", strings.Join(slices.Sorted(maps.Keys(announced)), ", "))
	}
	x.closeIfStillUploading()
	x.writer.WriteHeader(x.response.StatusCode)
}

func (x *exchange) copyBody() error {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for n, end := x.readFirst(buffer[:]); ; n, end = x.response.Body.Read(buffer[:]) {
		if n > 0 {
			if _, err := x.writer.Write(buffer[:n]); err != nil {
				return err
			}
		}
		if errors.Is(end, io.EOF) {
			return nil
		}
		if err := errors.Join(x.flush(), end); err != nil {
			return err
		}
	}
}

// readFirst begins the body, and sends the head alone if that takes a while.
func (x *exchange) readFirst(buffer []byte) (int, error) {
	// An empty answer must stay in one piece: that is how gRPC reports an error.
	if x.response.ContentLength != 0 {
		flushed := make(chan struct{})
		timer := time.AfterFunc(headDelay, func() {
			defer close(flushed)
			_ = x.flush() // the next write fails too
		})
		defer func() {
			if !timer.Stop() {
				<-flushed
			}
		}()
	}
	return x.response.Body.Read(buffer)
}

func (x *exchange) flush() error { return http.NewResponseController(x.writer).Flush() }
