package guard

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// ErrSlowBody is what a request's body returns once it has fallen too far behind.
var ErrSlowBody = errors.New("the caller sends its body too slowly")

// lastWords is how long a caller has to read an answer that came before the end of its request.
const lastWords = 5 * time.Second

// IsGRPC reports whether a request is a gRPC call. gRPC-Web is ordinary HTTP.
func IsGRPC(r *http.Request) bool {
	rest, found := strings.CutPrefix(r.Header.Get("Content-Type"), "application/grpc")
	return r.ProtoMajor == 2 && found && (rest == "" || rest[0] == '+' || rest[0] == ';')
}

// exchange watches the pace of one request's body, and on HTTP/2 that of its response. There a caller can stall one
// stream while the connection goes on.
type exchange struct {
	http.ResponseWriter
	request *http.Request
	conn    *conn
	limits  *Limits

	// unread is set until the body has ended, and answered once the response has begun.
	unread, answered, tooSlow atomic.Bool
	// allowance is how long the body may yet be waited for. It belongs to the reader, and stall to the writer.
	allowance time.Duration
	stall     *time.Timer

	// mu keeps the timers from using the ResponseWriter after the handler has returned.
	mu       sync.Mutex
	finished bool
}

func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

// pacedRequest leaves a gRPC call alone, whose stream may be silent for any time.
func (x *exchange) pacedRequest() *http.Request {
	if x.request.ContentLength == 0 || IsGRPC(x.request) {
		return x.request
	}
	paced := *x.request
	paced.Body, x.allowance = pacedBody{x.request.Body, x}, x.limits.Body
	return &paced
}

type pacedBody struct {
	io.ReadCloser
	x *exchange
}

// Read counts only the time that it waits, so a backend that is slow to take the body costs the caller nothing.
func (b pacedBody) Read(p []byte) (int, error) {
	x, began := b.x, time.Now()
	timer := time.AfterFunc(x.allowance, x.cutBody)
	n, err := b.ReadCloser.Read(p)
	timer.Stop()
	earned := time.Duration(n) * time.Second / time.Duration(x.limits.BodyRate)
	x.allowance = min(x.allowance-time.Since(began)+earned, x.limits.Body)
	if errors.Is(err, io.EOF) {
		x.unread.Store(false)
	} else if err != nil && x.tooSlow.Load() {
		err = ErrSlowBody
	}
	return n, err
}

// cutBody spares a body of no stated length whose response has begun: that is a stream in both directions.
func (x *exchange) cutBody() {
	if x.request.ContentLength > 0 || !x.answered.Load() {
		x.tooSlow.Store(true)
		x.expire((*http.ResponseController).SetReadDeadline)
	}
}

func (x *exchange) expire(setDeadline func(*http.ResponseController, time.Time) error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.finished {
		_ = setDeadline(http.NewResponseController(x.ResponseWriter), time.Unix(1, 0)) // it fails if the caller has left
	}
}

// WriteHeader gives up an HTTP/1 connection whose request is unfinished, for which net/http would wait without limit.
func (x *exchange) WriteHeader(status int) {
	if status >= http.StatusOK && !x.answered.Swap(true) && x.request.ProtoMajor == 1 && x.unread.Load() {
		x.Header().Set("Connection", "close")
	}
	x.ResponseWriter.WriteHeader(status)
}

func (x *exchange) Write(p []byte) (int, error) {
	if !x.answered.Load() {
		x.WriteHeader(http.StatusOK)
	}
	if x.request.ProtoMajor == 2 {
		defer x.watchWrite().Stop()
	}
	return x.ResponseWriter.Write(p)
}

// FlushError is what http.ResponseController calls.
func (x *exchange) FlushError() error {
	if !x.answered.Load() {
		x.WriteHeader(http.StatusOK)
	}
	if x.request.ProtoMajor == 2 {
		defer x.watchWrite().Stop()
	}
	return http.NewResponseController(x.ResponseWriter).Flush()
}

func (x *exchange) watchWrite() *time.Timer {
	if x.stall == nil {
		x.stall = time.AfterFunc(x.limits.Stall, func() { x.expire((*http.ResponseController).SetWriteDeadline) })
	} else {
		x.stall.Reset(x.limits.Stall)
	}
	return x.stall
}

// finish bounds what net/http does after the handler: send the end of the response, and read the end of the request.
func (x *exchange) finish() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.finished = true
	if x.request.ProtoMajor == 2 {
		_ = http.NewResponseController(x.ResponseWriter).SetWriteDeadline(time.Now().Add(x.limits.Stall)) // it fails if the caller has left
	} else if x.unread.Load() {
		x.Header().Set("Connection", "close")
		time.AfterFunc(min(lastWords, x.limits.Body), func() { _ = x.conn.Close() })
	}
}
