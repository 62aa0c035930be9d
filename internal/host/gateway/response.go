package gateway

import (
	"maps"
	"net/http"
	"time"
)

// headDelay is how long a head waits for the first bytes of its body, so that a small answer takes one write.
const headDelay = 2 * time.Millisecond

// relayResponse passes the backend's answer on as it arrives.
func (x *exchange) relayResponse() error {
	x.writeHead()
	if err := copyPromptly(x.writer, &responseBody{x: x}, x.flush); err != nil {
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
	if announced := fieldNames(x.response.Trailer); announced != "" {
		header.Set("Trailer", announced)
	}
	x.closeIfStillUploading()
	x.writer.WriteHeader(x.response.StatusCode)
}

// responseBody sends the head alone if the body is slow to begin.
type responseBody struct {
	x     *exchange
	begun bool
}

func (b *responseBody) Read(buffer []byte) (int, error) {
	x := b.x
	// An empty answer must stay in one piece: that is how gRPC reports an error.
	if !b.begun && x.response.ContentLength != 0 {
		b.begun = true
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
	n, err := x.response.Body.Read(buffer)
	x.record.passed(&x.record.response, buffer[:n])
	return n, err
}

func (x *exchange) flush() error { return http.NewResponseController(x.writer).Flush() }
