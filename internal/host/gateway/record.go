package gateway

import (
	"net/http"
	"strings"
	"time"
)

// How much is kept of one exchange.
const (
	keptBody   = 16 << 10
	keptFields = 8 << 10
	keptValue  = 2 << 10
	keptWord   = 256
	// recordOverhead is a record's own size with that of its caller, rounded up.
	recordOverhead = 768
)

// record is an exchange as it passed, credentials and all: masking is left to the rare reader. It keeps copies
// and nothing of net/http's, whose size it could not tell. The journal's lock guards it until it has ended.
type record struct {
	book *book
	id   uint64
	// charged is the bytes that the journal counts for it.
	charged int

	endpoint, backend string
	caller            *caller
	method, target    string
	major, minor      int
	request, response message
	status            int
	failure           string
	trailer           fields

	time time.Time
	// These are by the journal's clock.
	began, answered, ended time.Duration
	over                   bool
}

// message is the beginning of a request or an answer.
type message struct {
	head fields
	body []byte
	// size counts the whole body.
	size int64
	// sizeOnly keeps nothing of the body.
	sizeOnly bool
}

func (r *record) size() int {
	return recordOverhead + len(r.method) + len(r.target) + len(r.failure) + len(r.trailer.lines) +
		len(r.request.head.lines) + cap(r.request.body) + len(r.response.head.lines) + cap(r.response.body)
}

// begin records that a request has arrived.
func (b *book) begin(endpoint string, in *http.Request, from *caller, withoutBodies bool) *record {
	j, now := b.journal, time.Now()
	r := &record{
		book: b, endpoint: endpoint, caller: from, time: now, began: now.Sub(j.began),
		method: shortCopy(in.Method, keptWord), target: shortCopy(in.RequestURI, keptValue), major: in.ProtoMajor, minor: in.ProtoMinor,
		request: message{head: keepFields(in.Host, in.Header), sizeOnly: withoutBodies}, response: message{sizeOnly: withoutBodies},
	}
	j.mu.Lock()
	j.list(r)
	j.mu.Unlock()
	j.changed.Fire()
	return r
}

// answer records the head of the answer. backend is empty for one of the gateway's own.
func (r *record) answer(backend string, status int, header http.Header) {
	j, head := r.book.journal, keepFields("", header)
	j.mu.Lock()
	if !j.grant(r, len(head.lines)) {
		head = fields{cut: true}
	}
	r.backend, r.status, r.response.head, r.answered = backend, status, head, j.now()
	j.mu.Unlock()
	j.changed.Fire()
}

// passed records a piece of the body of m, which is r's request or response. It only ever appends, so a reader
// may keep what it saw.
func (r *record) passed(m *message, piece []byte) {
	if len(piece) == 0 {
		return
	}
	j := r.book.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	if r.over { // an upload may outlast its answer
		return
	}
	unbroken := m.size == int64(len(m.body))
	m.size += int64(len(piece))
	if !unbroken || m.sizeOnly {
		return
	}
	piece = piece[:min(len(piece), keptBody-len(m.body))]
	if needed := len(m.body) + len(piece); needed > cap(m.body) {
		room := min(max(needed, 2*cap(m.body)), keptBody)
		if !j.grant(r, room-cap(m.body)) {
			return
		}
		m.body = append(make([]byte, 0, room), m.body...)
	}
	m.body = append(m.body, piece...)
}

// end records that the exchange is over, and why if it did not go well.
func (r *record) end(trailer http.Header, failure error) {
	j, kept, reason := r.book.journal, keepFields("", trailer), ""
	if failure != nil {
		reason = shortCopy(failure.Error(), keptWord)
	}
	j.mu.Lock()
	r.trailer, r.failure, r.ended, r.over = kept, reason, j.now(), true
	j.file(r)
	j.mu.Unlock()
	j.changed.Fire()
}

// cutMark ends a text that was cut short.
const cutMark = "…"

// shortCopy copies even a short text, which may be part of a long one that it would keep in memory.
func shortCopy(s string, most int) string {
	if len(s) > most {
		return s[:most] + cutMark
	}
	return strings.Clone(s)
}

// fields is a header in one allocation that the collector need not look into.
type fields struct {
	// lines has "name:value\n" for each value.
	lines string
	// cut is set if some were left out.
	cut bool
}

func keepFields(host string, header http.Header) (kept fields) {
	var scratch [1 << 10]byte
	lines := scratch[:0]
	add := func(name, value string) {
		mark := ""
		if len(value) > keptValue {
			value, mark = value[:keptValue], cutMark
		}
		if len(lines)+len(name)+len(value)+len(mark)+len(":\n") > keptFields {
			kept.cut = true
			return
		}
		lines = append(append(lines, name...), ':')
		lines = append(append(append(lines, value...), mark...), '\n')
	}
	if host != "" {
		add("Host", host)
	}
	for name, values := range header {
		for _, value := range values {
			add(name, value)
		}
	}
	kept.lines = string(lines)
	return kept
}

// all yields each name and value.
func (f fields) all(yield func(name, value string) bool) {
	for line := range strings.Lines(f.lines) {
		if name, value, _ := strings.Cut(line[:len(line)-1], ":"); !yield(name, value) {
			return
		}
	}
}

func (f fields) get(wanted string) string {
	for name, value := range f.all {
		if name == wanted {
			return value
		}
	}
	return ""
}
