package gateway

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"sync"

	"tutti/internal/host/background"
)

var (
	errBodySpent = errors.New("too much of the request's body was sent to send it again")
	errNoAnswer  = errors.New("the connection ended first")
)

// upload passes a request's body on through a window. Until the window first moves, the body can be sent again
// from its start. A goroutine of its own fills the window, because the wait for more must end when a backend
// fails, and a read of the caller's stream cannot be interrupted.
type upload struct {
	request *http.Request
	record  *record
	// trailer has the announced names from the start, and their values once the body has been read from here.
	trailer http.Header
	// distrusted is set for a site's request, whose trailers may claim no more than its headers.
	distrusted bool
	changed    background.Signal

	mu     sync.Mutex
	reader *uploadReader
	// closed ends a wait for more, once the connection that it is for has closed.
	closed <-chan struct{}
	// window holds the body from offset start on.
	window  []byte
	start   int64
	filling bool
	// end is io.EOF, or why the body broke off.
	end          error
	trailerTaken bool
}

func newUpload(r *http.Request, record *record, distrusted bool) *upload {
	u := &upload{request: r, record: record, distrusted: distrusted}
	size := int64(bufferSize)
	if r.ContentLength > 0 {
		size = min(size, r.ContentLength+1) // with room for the read that finds the end
	} else {
		u.trailer = http.Header{}
	}
	if r.Trailer != nil {
		u.trailer = r.Trailer.Clone()
	}
	u.window = make([]byte, 0, size)
	// The first read tells a caller that waits for 100 Continue to send the body, which is the backend's to ask for.
	if !expectsContinue(r) {
		u.readAhead()
	}
	return u
}

// readAhead starts on the body before a backend asks for it. net/http notices that a caller has left only
// while it reads, or after the body's end.
func (u *upload) readAhead() {
	u.filling = true
	go u.fill()
}

func (u *upload) fill() {
	for filling := true; filling; u.changed.Fire() {
		// While filling is set nothing else changes the window, and nothing reads beyond its length.
		n, err := u.request.Body.Read(u.window[len(u.window):cap(u.window)])
		u.record.passed(&u.record.request, u.window[len(u.window):][:n])
		u.mu.Lock()
		u.window, u.end = u.window[:len(u.window)+n], err
		filling = err == nil && len(u.window) < cap(u.window)
		u.filling = filling
		u.mu.Unlock()
	}
}

func (u *upload) isComplete() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return errors.Is(u.end, io.EOF)
}

func (u *upload) isBroken() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.end != nil && !errors.Is(u.end, io.EOF)
}

// open returns the body from its start, and closes the reader that it returned before.
func (u *upload) open() (io.ReadCloser, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.start > 0 {
		return nil, errBodySpent
	}
	u.reader = &uploadReader{upload: u}
	u.changed.Fire()
	return u.reader, nil
}

func (u *upload) waitUntil(closed <-chan struct{}) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.closed = closed
}

type uploadReader struct {
	upload *upload
	offset int64
}

func (r *uploadReader) Read(p []byte) (int, error) {
	for {
		changed := r.upload.changed.Wait()
		if n, err := r.take(p); n > 0 || err != nil || len(p) == 0 {
			return n, err
		}
		r.upload.mu.Lock()
		closed := r.upload.closed
		r.upload.mu.Unlock()
		select {
		case <-changed:
		case <-closed:
			return 0, errNoAnswer
		}
	}
}

// take reads what is there, and asks for more if that is nothing.
func (r *uploadReader) take(p []byte) (int, error) {
	u := r.upload
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.reader != r {
		return 0, http.ErrBodyReadAfterClose
	}
	unread := u.window[r.offset-u.start:]
	n := copy(p, unread)
	r.offset += int64(n)
	if n < len(unread) {
		return n, nil
	}
	switch {
	case errors.Is(u.end, io.EOF) && !u.trailerTaken:
		u.trailerTaken = true
		if maps.Copy(u.trailer, u.request.Trailer); u.distrusted {
			dropClaims(u.trailer)
		}
	case u.end == nil && !u.filling && n == 0:
		u.start, u.window = r.offset, u.window[:0]
		u.readAhead()
	}
	return n, u.end
}

func (r *uploadReader) Close() error {
	u := r.upload
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.reader == r {
		u.reader = nil
		u.changed.Fire()
	}
	return nil
}
