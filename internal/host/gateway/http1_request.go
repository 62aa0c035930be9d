package gateway

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"net/http/httputil"
	"strconv"
	"sync"
	"time"
)

// continueLimit is how long a backend has to answer "Expect: 100-continue" before the body is sent anyway.
const continueLimit = time.Second

// writeRequestHead states the body's length as the server understood it, whatever the caller's fields said.
// The server has checked every part that is written here.
func (x *exchange) writeRequestHead(w *bufio.Writer, address string) {
	in := x.request
	writeAll(w, in.Method, " ", in.RequestURI, " HTTP/1.1\r\nHost: ", cmp.Or(in.Host, address), "\r\n")
	switch {
	case in.ContentLength < 0:
		writeAll(w, "Transfer-Encoding: chunked\r\n")
		if x.announced != "" {
			writeAll(w, "Trailer: ", x.announced, "\r\n")
		}
	case len(in.Header["Content-Length"]) > 0:
		writeAll(w, "Content-Length: ", strconv.FormatInt(in.ContentLength, 10), "\r\n")
	}
	_ = x.header.Write(w)
	writeAll(w, "\r\n")
}

// writeAll leaves a failure in w, for its Flush to report.
func writeAll(w *bufio.Writer, parts ...string) {
	for _, part := range parts {
		_, _ = w.WriteString(part)
	}
}

// bodySender writes a request's body while its answer is being read.
type bodySender struct {
	conn   *http1Conn
	upload *upload
	body   io.ReadCloser
	// proceed ends the wait for a backend's 100 Continue.
	proceed func()
	allowed chan struct{}
	// await returns when the sender has ended, and reports whether the whole body was sent.
	await func() bool
}

func startBodySender(conn *http1Conn, upload *upload) (*bodySender, error) {
	body, err := upload.open()
	if err != nil {
		return nil, err
	}
	s := &bodySender{conn: conn, upload: upload, body: body, allowed: make(chan struct{})}
	s.proceed = sync.OnceFunc(func() { close(s.allowed) })
	result := make(chan error, 1)
	go func() { result <- s.send() }()
	s.await = sync.OnceValue(func() bool { return <-result == nil })
	return s, nil
}

func (s *bodySender) send() error {
	w := s.conn.writer
	if !s.upload.isComplete() { // or else the head goes in one write with it
		if err := w.Flush(); err != nil {
			return err
		}
	}
	if s.upload.invite != nil {
		select {
		case <-s.allowed:
		case <-time.After(continueLimit):
		}
	}
	if s.upload.request.ContentLength >= 0 {
		return errors.Join(s.copyTo(w), w.Flush())
	}
	chunks := httputil.NewChunkedWriter(w)
	if err := s.copyTo(chunks); err != nil {
		return err
	}
	_, _ = chunks.Close(), s.upload.trailer.Write(w)
	writeAll(w, "\r\n")
	return w.Flush()
}

func (s *bodySender) copyTo(w io.Writer) error {
	err := copyPromptly(w, s.body, s.conn.writer.Flush)
	if err != nil && s.upload.isBroken() {
		_ = s.conn.Close() // the backend would wait for the rest
	}
	return err
}

// stop interrupts the sender if need be, and reports whether the whole body was sent.
func (s *bodySender) stop() bool {
	// The deadline fails only on a closed connection, where a write fails too.
	_, _ = s.body.Close(), s.conn.SetWriteDeadline(longAgo)
	s.proceed()
	return s.await() && s.conn.SetWriteDeadline(time.Time{}) == nil
}
