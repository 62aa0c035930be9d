package gateway

import (
	"crypto/rand"
	"strings"
	"sync"
	"time"

	"tutti/internal/host/background"
)

// The caps on what is remembered of one stack. Open exchanges may take half of each, so that streams cannot crowd
// out all else.
const (
	mostRecords     = 2000
	mostRecordBytes = 8 << 20
)

// journal remembers a stack's recent exchanges. Traffic takes its lock, so nothing waits while holding that:
// a reader takes pointers and copies, and masks and sends them afterwards.
type journal struct {
	// epoch tells this journal's ids and cursors from those of its predecessors.
	epoch   string
	began   time.Time
	changed background.Signal

	mu         sync.Mutex
	books      []*book
	lastID     uint64
	all, inUse load
}

// load is an amount of records.
type load struct{ records, bytes int }

func (l *load) add(records, bytes int) { l.records, l.bytes = l.records+records, l.bytes+bytes }

// book is one service's part of the journal, whose lock guards it. It outlives the service's routes.
type book struct {
	journal *journal
	service string
	open    map[*record]bool
	// ended is in the order of ending, and follows on from as many as forgotten counts. These never change again.
	ended      []*record
	endedBytes int
	forgotten  uint64
}

func newJournal() *journal {
	return &journal{epoch: strings.ToLower(rand.Text()[:6]), began: time.Now()}
}

// now is the journal's clock, which is never set back.
func (j *journal) now() time.Duration { return time.Since(j.began) }

func (j *journal) book(service string) *book {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, b := range j.books {
		if b.service == service {
			return b
		}
	}
	b := &book{journal: j, service: service, open: map[*record]bool{}}
	j.books = append(j.books, b)
	return b
}

// list numbers a new record and, if there is room, shows it as open. One that finds none is recorded when it
// ends, without its headers and bodies. The caller holds the lock.
func (j *journal) list(r *record) {
	j.lastID++
	r.id = j.lastID
	size := r.size()
	if j.inUse.records == mostRecords/2 || j.inUse.bytes+size > mostRecordBytes/2 {
		r.request.head = fields{cut: true}
		return
	}
	r.book.open[r] = true
	j.charge(r, 1, size)
}

// grant reports whether an open record may grow, and counts that it has. The caller holds the lock.
func (j *journal) grant(r *record, bytes int) bool {
	if !r.book.open[r] || j.inUse.bytes+bytes > mostRecordBytes/2 {
		return false
	}
	j.charge(r, 0, bytes)
	return true
}

func (j *journal) charge(r *record, records, bytes int) {
	r.charged += bytes
	j.inUse.add(records, bytes)
	j.all.add(records, bytes)
	j.trim()
}

// file moves a record from the open ones to the ended. The caller holds the lock.
func (j *journal) file(r *record) {
	b := r.book
	if b.open[r] {
		delete(b.open, r)
		j.charge(r, -1, -r.charged)
	}
	r.charged = r.size()
	b.ended, b.endedBytes = append(b.ended, r), b.endedBytes+r.charged
	j.all.add(1, r.charged)
	j.trim()
}

// trim forgets the oldest exchanges of whichever service has the most, so that a busy one leaves a quiet one
// its history.
func (j *journal) trim() {
	for j.all.records > mostRecords || j.all.bytes > mostRecordBytes {
		byCount, b := j.all.records > mostRecords, j.books[0]
		for _, other := range j.books[1:] {
			if byCount && len(other.ended) > len(b.ended) || !byCount && other.endedBytes > b.endedBytes {
				b = other
			}
		}
		size := b.ended[0].charged
		b.ended[0], b.ended = nil, b.ended[1:]
		b.endedBytes -= size
		b.forgotten++
		j.all.add(-1, -size)
	}
}
