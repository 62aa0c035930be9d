package live

import (
	"context"
	"maps"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

// reader keeps a copy of the feed's state, as a page does.
type reader struct {
	after int64
	state map[Topic]string
}

func (r *reader) catchUp(t rapid.TB, feed *Feed) Batch {
	batch := feed.After(r.after)
	if batch.Reset {
		r.state, r.after = map[Topic]string{}, 0
	}
	for _, event := range batch.Events {
		if event.ID <= r.after {
			t.Fatalf("the id %d came after %d", event.ID, r.after)
		}
		if r.after, r.state[event.Topic] = event.ID, string(event.Data); event.gone {
			delete(r.state, event.Topic)
		}
	}
	r.after = batch.Last
	return batch
}

func TestAReaderAtAnyPaceEndsWithTheFeedsState(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		feed, truth, readers := NewFeed(), map[Topic]string{}, make([]reader, 3)
		t.Repeat(map[string]func(*rapid.T){
			"publish": func(t *rapid.T) {
				stack, group := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "stack"), Group{Type: "service"}
				maps.DeleteFunc(truth, func(topic Topic, _ string) bool { return topic.Stack == stack })
				for name, data := range rapid.MapOf(rapid.StringMatching("[w-z]"), rapid.StringMatching("[12]")).Draw(t, "members") {
					group.Members, truth[Topic{group.Type, stack, name}] = append(group.Members, Member{name, []byte(data)}), data
				}
				feed.Publish(stack, group)
				last := feed.After(0).Last
				if feed.Publish(stack, group); feed.After(0).Last != last {
					t.Fatal("the same state made an event")
				}
			},
			"read": func(t *rapid.T) {
				r := &readers[rapid.IntRange(0, len(readers)-1).Draw(t, "reader")]
				if r.catchUp(t, feed); !maps.Equal(r.state, truth) {
					t.Fatalf("the reader has %v, want %v", r.state, truth)
				}
			},
		})
	})
}

func TestTheFeedStaysBoundedAndResetsWhoeverFellBehind(t *testing.T) {
	feed, stalled := NewFeed(), reader{}
	publish := func(name string) { feed.Publish("a", Group{"operation", []Member{{name, []byte("{}")}}}) }
	publish("first")
	stalled.catchUp(t, feed)
	for i := range 20 * keptRemovals {
		publish(strconv.Itoa(i))
	}
	publish("last")
	if len(feed.log) > 5*keptRemovals {
		t.Fatalf("it holds %d events", len(feed.log))
	}
	if batch := stalled.catchUp(t, feed); !batch.Reset || !maps.Equal(stalled.state, map[Topic]string{{"operation", "a", "last"}: "{}"}) {
		t.Fatalf("reset is %v, and the reader has %v", batch.Reset, stalled.state)
	}
}

func TestDemandRunsOnceAndOnlyWhileWanted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running, starts atomic.Int32
		demand := NewDemand(t.Context(), time.Minute, func(ctx context.Context, ready func()) {
			starts.Add(1)
			running.Add(1)
			defer running.Add(-1)
			ready()
			<-ctx.Done()
		})
		after := func(d time.Duration, wantRunning, wantStarts int32) {
			t.Helper()
			time.Sleep(d)
			if synctest.Wait(); running.Load() != wantRunning || starts.Load() != wantStarts {
				t.Fatalf("%d run after %d starts, want %d after %d", running.Load(), starts.Load(), wantRunning, wantStarts)
			}
		}
		demand.Restart()
		after(0, 0, 0)
		_, first := demand.Hold()
		first()
		after(50*time.Second, 1, 1)
		_, second := demand.Hold()
		second()
		after(50*time.Second, 1, 1)
		demand.Restart()
		after(0, 1, 2)
		after(11*time.Second, 0, 2)
		demand.Hold()
		after(time.Hour, 1, 3)
	})
}
