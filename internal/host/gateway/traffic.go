package gateway

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/stack"
)

const (
	// A follower is told of an open exchange once its answer has gone on for streamAfter, or it has had none for
	// stuckAfter. All others are told only when they end.
	streamAfter = 500 * time.Millisecond
	stuckAfter  = 5 * time.Second
	// followPace lets exchanges gather, so that a follower is not woken for each.
	followPace = 20 * time.Millisecond
	// batchSize bounds the exchanges in one batch, and so what a follower that stalls keeps in memory.
	batchSize = 64

	never = time.Duration(math.MaxInt64)
)

// cursor is how far a reader has come in one book.
type cursor struct {
	// ended counts the ended exchanges that it has passed, and clock is when it last saw the open ones.
	ended uint64
	clock time.Duration
}

func (j *journal) formatCursor(c cursor) string {
	return fmt.Sprintf("%s-%d-%d", j.epoch, c.ended, c.clock)
}

// parseCursor takes another gateway's cursor for the beginning.
func (j *journal) parseCursor(s string) (c cursor) {
	if rest, own := strings.CutPrefix(s, j.epoch); own {
		_, _ = fmt.Sscanf(rest, "-%d-%d", &c.ended, &c.clock) // and so it does a malformed one
	}
	return c
}

// due is when a follower hears of the record, if it is still open then.
func (r *record) due() time.Duration {
	if r.status == 0 {
		return r.began + stuckAfter
	}
	return r.answered + streamAfter
}

// page is what a book has for a reader.
type page struct {
	// ended follows on from start; open holds copies.
	ended, open []*record
	start, end  cursor
	// next is when there will be more, if nothing changes.
	next time.Duration
}

// read returns up to most ended records after a cursor, and the open ones that have fallen due since, or all.
func (b *book) read(after cursor, most int, allOpen bool) page {
	b.journal.mu.Lock()
	defer b.journal.mu.Unlock()
	skip := int(min(max(after.ended, b.forgotten)-b.forgotten, uint64(len(b.ended))))
	p := page{start: cursor{b.forgotten + uint64(skip), after.clock}, next: never}
	p.ended = slices.Clone(b.ended[skip:min(skip+most, len(b.ended))])
	p.end = cursor{p.start.ended + uint64(len(p.ended)), b.journal.now()}
	if skip+most < len(b.ended) {
		p.next = p.end.clock
	}
	for r := range b.open {
		if due := r.due(); allOpen || due > after.clock && due <= p.end.clock {
			p.open = append(p.open, new(*r))
		} else if due > p.end.clock {
			p.next = min(p.next, due)
		}
	}
	return p
}

// keepLast counts the open records as the latest.
func (p *page) keepLast(n int) {
	p.open = p.open[max(0, len(p.open)-n):]
	skip := max(0, len(p.ended)-(n-len(p.open)))
	p.ended = slices.Delete(p.ended, 0, skip)
	p.start.ended += uint64(skip)
}

// traffic sends the exchanges that a query selects. A follow ends once the stack has no route, since its journal
// ends there.
func (g *gateway) traffic(ctx context.Context, stackID string, query stack.TrafficQuery, send func(stack.TrafficBatch) error) error {
	j := g.journalOf(stackID)
	if j == nil {
		return nil
	}
	b, at := j.book(query.Service), j.parseCursor(query.After)
	for first := true; ; first = false {
		recorded, rerouted, last := j.changed.Wait(), g.changed.Wait(), !query.Follow || g.journalOf(stackID) != j
		most := batchSize
		if first || last {
			most = mostRecords
		}
		p := b.read(at, most, !query.Follow)
		slices.SortFunc(p.open, func(a, b *record) int { return cmp.Compare(a.id, b.id) })
		var missed uint64
		if !first || query.After != "" {
			missed = p.start.ended - min(at.ended, p.start.ended)
		}
		if first && query.Tail != nil {
			p.keepLast(max(0, *query.Tail))
		}
		if first || missed > 0 || len(p.ended)+len(p.open) > 0 {
			if err := j.sendPage(p, missed, query, send); err != nil || last {
				return err
			}
		}
		if at = p.end; last {
			return nil
		}
		if p.next > p.end.clock {
			select {
			case <-recorded:
			case <-rerouted:
			case <-time.After(p.next - p.end.clock):
			case <-ctx.Done():
			}
			if err := background.Sleep(ctx, followPace); err != nil {
				return err
			}
		}
	}
}

// sendPage sends one batch or more, each with the cursor that follows it.
func (j *journal) sendPage(p page, missed uint64, query stack.TrafficQuery, send func(stack.TrafficBatch) error) error {
	timeout, cancel := context.WithTimeout(context.Background(), callerTimeout)
	defer cancel()
	batch, at, records := stack.TrafficBatch{Missed: missed}, p.start, slices.Concat(p.ended, p.open)
	clear(p.ended) // so that what has been sent can be freed
	for i, r := range records {
		if len(batch.Exchanges) == batchSize {
			batch.Cursor = j.formatCursor(at)
			if err := send(batch); err != nil {
				return err
			}
			batch = stack.TrafficBatch{}
		}
		if query.ID == "" || query.ID == r.publicID() {
			batch.Exchanges = append(batch.Exchanges, r.present(query, r.caller.await(timeout), p.end.clock))
		}
		if records[i] = nil; r.over {
			at.ended++
		}
	}
	batch.Cursor = j.formatCursor(p.end)
	return send(batch)
}
