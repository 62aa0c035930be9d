package background

import (
	"encoding/json"
	"net/http"
	"strconv"
	"time"
)

// StreamWriter is an answer that is sent piece by piece. It is for one goroutine at a time.
type StreamWriter struct {
	w       http.ResponseWriter
	r       *http.Request
	timeout time.Duration
	begun   bool
}

// NewStreamWriter sends nothing yet. timeout, unless it is 0, is how long the reader has to take each piece.
func NewStreamWriter(w http.ResponseWriter, r *http.Request, media string, timeout time.Duration) *StreamWriter {
	w.Header().Set("Content-Type", media)
	return &StreamWriter{w: w, r: r, timeout: timeout}
}

// Send returns once the piece is on its way.
func (o *StreamWriter) Send(piece []byte) error {
	o.begun = true
	controller := http.NewResponseController(o.w)
	if o.timeout > 0 {
		_ = controller.SetWriteDeadline(time.Now().Add(o.timeout)) // a connection that is gone fails the write too
		defer func() { _ = controller.SetWriteDeadline(time.Time{}) }()
	}
	if _, err := o.w.Write(piece); err != nil {
		return err
	}
	return controller.Flush()
}

// MustTell reports whether an error has to be told within the answer, because its status has been sent and the reader is
// still there. Any other is for Fail.
func (o *StreamWriter) MustTell(err error) bool {
	return err != nil && o.begun && o.r.Context().Err() == nil
}

// MediaLines is the type of what SendLines sends.
const MediaLines = "application/x-ndjson"

const errorTrailer = "Tutti-Error"

// SendLines answers with the JSON documents that produce gives it, one a line, as Stream reads them. The error that it
// returns is for Fail.
func SendLines(w http.ResponseWriter, r *http.Request, timeout time.Duration, produce func(send func(document []byte) error) error) error {
	out := NewStreamWriter(w, r, MediaLines, timeout)
	err := produce(func(document []byte) error { return out.Send(append(document, '\n')) })
	if out.MustTell(err) {
		w.Header().Set(http.TrailerPrefix+errorTrailer, strconv.Quote(err.Error()))
		return nil
	}
	return err
}

// HandleStream adapts a function that sends a series of results.
func HandleStream[Out any](handle func(r *http.Request, send func(Out) error) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		err := SendLines(w, r, 0, func(send func([]byte) error) error {
			return handle(r, func(out Out) error {
				document, err := json.Marshal(out)
				if err != nil {
					return err
				}
				return send(document)
			})
		})
		if err != nil {
			Fail(w, r, err)
		}
	}
}
