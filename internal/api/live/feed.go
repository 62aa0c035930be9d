// Package live keeps what open pages watch: a feed of changes that any number of readers follow at their own pace,
// and the last minutes of CPU and memory. Both cost nothing while no one watches.
package live

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"tutti/internal/host/background"
)

// Topic is one thing whose state the feed carries.
type Topic struct {
	Type  string `json:"type" doc:"The type of the events that described it."`
	Stack string `json:"stack" doc:"The id of its stack."`
	Name  string `json:"name,omitempty" doc:"Of a service, or the id of an operation."`
}

// Event is the whole state of a topic, so a later one makes up for any that were missed.
type Event struct {
	ID int64
	Topic
	// Data is JSON on one line. Frame is the event as it is sent, made once for all readers.
	Data, Frame []byte
	gone        bool
}

// Removed is the type of the event that says that a topic is gone. Its data is the Topic.
const Removed = "removed"

// keptRemovals bounds what is remembered of topics that are gone.
const keptRemovals = 1000

// Feed holds the last event of each topic, in the order of their ids. A reader is only an id, so one who stalls
// holds no memory and delays no one, and is never more than one event a topic behind.
type Feed struct {
	changed background.Signal

	mu sync.Mutex
	// log also holds events that have been overtaken, until it is compacted.
	log    []*Event
	latest map[Topic]*Event
	// members holds the names of the topics that exist, by type and stack.
	members  map[Topic]map[string]bool
	removals int
	last     int64
	// horizon is the lowest id that a reader can go on from.
	horizon int64
}

// NewFeed returns an empty feed. Its ids count up from the time in microseconds, so they pass an earlier daemon's.
func NewFeed() *Feed {
	now := time.Now().UnixMicro()
	return &Feed{latest: map[Topic]*Event{}, members: map[Topic]map[string]bool{}, last: now, horizon: now}
}

// Member is a named topic's state.
type Member struct {
	Name string
	Data []byte
}

// Group is all the topics that a stack has of one type.
type Group struct {
	Type    string
	Members []Member
}

// Publish replaces groups of a stack's topics in one step. Only what differs becomes an event.
func (f *Feed) Publish(stack string, groups ...Group) {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := f.last
	for _, group := range groups {
		key, names := Topic{Type: group.Type, Stack: stack}, make(map[string]bool, len(group.Members))
		for _, member := range group.Members {
			names[member.Name] = true
			f.add(Topic{group.Type, stack, member.Name}, member.Data, false)
		}
		for name := range f.members[key] {
			if topic := (Topic{group.Type, stack, name}); !names[name] {
				data, _ := json.Marshal(topic) // plain data always marshals
				f.add(topic, data, true)
			}
		}
		f.members[key] = names
	}
	if f.last != before {
		f.compact()
		f.changed.Fire()
	}
}

func (f *Feed) add(topic Topic, data []byte, gone bool) {
	old := f.latest[topic]
	if old != nil && old.gone == gone && bytes.Equal(old.Data, data) {
		return
	}
	if old != nil && old.gone {
		f.removals--
	}
	kind := topic.Type
	if gone {
		kind = Removed
		f.removals++
	}
	f.last++
	event := &Event{ID: f.last, Topic: topic, gone: gone, Frame: fmt.Appendf(nil, "id: %d\nevent: %s\ndata: %s\n\n", f.last, kind, data)}
	event.Data = event.Frame[len(event.Frame)-len(data)-2 : len(event.Frame)-2]
	f.latest[topic], f.log = event, append(f.log, event)
}

func (f *Feed) compact() {
	if len(f.log) < 2*len(f.latest) && f.removals < 2*keptRemovals {
		return
	}
	f.log = slices.DeleteFunc(f.log, func(event *Event) bool {
		if f.latest[event.Topic] == event && event.gone && f.removals > keptRemovals {
			delete(f.latest, event.Topic)
			f.removals, f.horizon = f.removals-1, event.ID
		}
		return f.latest[event.Topic] != event
	})
}

// Batch is what a reader lacks.
type Batch struct {
	// Reset says that the reader must forget what it has, since the feed cannot tell what it missed.
	Reset  bool
	Events []*Event
	// Last is the id to go on from, and More closes when there is something after it.
	Last int64
	More <-chan struct{}
}

// After returns the state of the topics that have changed since an id. With 0, it is that of all.
func (f *Feed) After(id int64) Batch {
	f.mu.Lock()
	defer f.mu.Unlock()
	batch := Batch{Reset: id < f.horizon || id > f.last, Last: f.last, More: f.changed.Wait()}
	if batch.Reset {
		id = 0
	}
	from, _ := slices.BinarySearchFunc(f.log, id+1, func(event *Event, id int64) int { return cmp.Compare(event.ID, id) })
	for _, event := range f.log[from:] {
		if f.latest[event.Topic] == event && (!event.gone || !batch.Reset) {
			batch.Events = append(batch.Events, event)
		}
	}
	return batch
}
