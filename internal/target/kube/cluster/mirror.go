package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"tutti/internal/host/background"
	"tutti/internal/parallel"
)

// Source is one kind of object to mirror.
type Source struct {
	*Kind
	Selector
	// Optional counts a kind that the user may not list as having no objects.
	Optional bool
	// Unwatched is only listed, at each Refresh.
	Unwatched bool
}

// Mirror holds copies of some objects, which watches keep current. The copies must not be changed.
type Mirror struct {
	client   *Client
	lifetime context.Context
	// Close ends the watches, as closing the client does.
	Close   func()
	changed background.Signal

	mu      sync.Mutex
	shelves map[*Kind]*shelf
}

// shelf holds one kind.
type shelf struct {
	Source
	objects map[string]Object
	// listed is the version of the last listing, and gone has those of the removals since. Both keep what comes
	// late from undoing what is newer.
	listed uint64
	gone   map[string]uint64
	// err says why the copies cannot be trusted.
	err      error
	watching bool
	// denied is set on an optional kind that may not be listed, and soundSince is when err last became nil.
	denied     bool
	soundSince time.Time
}

var errUnlisted = errors.New("the cluster has not been asked yet")

// NewMirror returns a mirror that is empty until its first Refresh.
func NewMirror(client *Client, sources ...Source) *Mirror {
	m := &Mirror{client: client, shelves: map[*Kind]*shelf{}}
	m.lifetime, m.Close = context.WithCancel(client.lifetime)
	for _, source := range sources {
		m.shelves[source.Kind] = &shelf{Source: source, objects: map[string]Object{}, gone: map[string]uint64{}, err: errUnlisted}
	}
	return m
}

// Refresh lists everything afresh, and watches from then on.
func (m *Mirror) Refresh(ctx context.Context) error {
	return parallel.Each(m.sorted(), func(s *shelf) error { return m.list(ctx, s) })
}

func (m *Mirror) sorted() []*shelf {
	return slices.SortedFunc(maps.Values(m.shelves), func(a, b *shelf) int { return cmp.Compare(a.Name, b.Name) })
}

func (m *Mirror) list(ctx context.Context, s *shelf) error {
	objects, resourceVersion, err := m.client.List(ctx, s.Kind, s.Selector)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.changed.Fire()
	if s.err != nil {
		s.soundSince = time.Now()
	}
	if s.err, s.denied = err, s.Optional && (apierrors.IsForbidden(err) || apierrors.IsNotFound(err)); s.denied {
		s.err = nil
		return nil
	} else if err != nil {
		return err
	}
	s.replace(objects, version(resourceVersion))
	if !s.watching && !s.Unwatched {
		s.watching = true
		go m.keepWatching(s)
	}
	return nil
}

func (s *shelf) replace(objects []Object, at uint64) {
	if at < s.listed { // a later listing has overtaken this one
		return
	}
	maps.DeleteFunc(s.objects, func(_ string, o Object) bool { return version(o.GetResourceVersion()) <= at })
	maps.DeleteFunc(s.gone, func(_ string, removed uint64) bool { return removed <= at })
	for _, o := range objects {
		if s.objects[o.GetName()] == nil && s.gone[o.GetName()] == 0 {
			s.objects[o.GetName()] = o
		}
	}
	s.listed = at
}

func (s *shelf) put(o Object, removed bool) {
	name, at := o.GetName(), version(o.GetResourceVersion())
	if held := s.objects[name]; at <= max(s.listed, s.gone[name]) || held != nil && version(held.GetResourceVersion()) > at {
		return
	}
	if s.objects[name] = o; removed {
		delete(s.objects, name)
		s.gone[name] = at
	}
}

// keepWatching lists afresh whenever a watch ends, for whatever reason, since events may have been lost.
func (m *Mirror) keepWatching(s *shelf) {
	const longestPause = 5 * time.Second
	for pause := time.Duration(0); m.lifetime.Err() == nil; {
		began := time.Now()
		m.watch(s)
		if time.Since(began) > longestPause {
			pause = 0
		}
		for listed := false; !listed && background.Sleep(m.lifetime, pause) == nil; {
			pause, listed = min(2*pause+50*time.Millisecond, longestPause), m.list(m.lifetime, s) == nil
		}
	}
}

func (m *Mirror) watch(s *shelf) {
	// An end that the server sets also bounds the removals on record, and the time on a connection that has died.
	seconds := 300 + rand.IntN(300)
	ctx, cancel := context.WithTimeout(m.lifetime, time.Duration(seconds)*time.Second+callTime)
	defer cancel()
	query := s.query()
	m.mu.Lock()
	query.Set("resourceVersion", strconv.FormatUint(s.listed, 10))
	m.mu.Unlock()
	query.Set("watch", "true")
	query.Set("timeoutSeconds", strconv.Itoa(seconds))
	body, err := m.client.Stream(ctx, m.client.Path(s.Kind, ""), query)
	if err != nil {
		return
	}
	defer body.Close()
	for decoder := json.NewDecoder(body); ; {
		var event struct {
			Type   watch.EventType
			Object json.RawMessage
		}
		o := s.New()
		if decoder.Decode(&event) != nil || event.Type == watch.Error || json.Unmarshal(event.Object, o) != nil {
			return
		}
		m.mu.Lock()
		s.put(o, event.Type == watch.Deleted)
		m.mu.Unlock()
		m.changed.Fire()
	}
}

// Put takes in the answer to a write, so that no one reads an older copy while the watch catches up.
func (m *Mirror) Put(o Object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.shelves[KindOf(o)].put(o, false)
	m.changed.Fire()
}

// Merge sends a merge patch, and takes in the answer.
func (m *Mirror) Merge(ctx context.Context, k *Kind, name, patch string) error {
	patched, err := m.client.Patch(ctx, k, name, types.MergePatchType, []byte(patch))
	if err == nil {
		m.Put(patched)
	}
	return err
}

// Drop takes out an object that is known to be gone.
func (m *Mirror) Drop(o Object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.shelves[KindOf(o)]
	if held := s.objects[o.GetName()]; held != nil && held.GetUID() == o.GetUID() {
		delete(s.objects, o.GetName())
		s.gone[o.GetName()] = version(held.GetResourceVersion())
		m.changed.Fire()
	}
}

// Err says why the copies may be out of date, or is nil.
func (m *Mirror) Err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.sorted() {
		if s.err != nil && !s.Unwatched {
			return s.err
		}
	}
	return nil
}

// SoundFor reports whether the server has been there for so long.
func (m *Mirror) SoundFor(d time.Duration) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !slices.ContainsFunc(m.sorted(), func(s *shelf) bool { return !s.Unwatched && (s.err != nil || time.Since(s.soundSince) < d) })
}

// Denied reports whether an optional kind may not be listed.
func (m *Mirror) Denied(k *Kind) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.shelves[k].denied
}

// Get returns nil for an object that is not there.
func (m *Mirror) Get(k *Kind, name string) Object {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.shelves[k].objects[name]
}

// All returns the objects of a kind, by name.
func All[T Object](m *Mirror, k *Kind) []T {
	m.mu.Lock()
	defer m.mu.Unlock()
	objects := m.shelves[k].objects
	all := make([]T, 0, len(objects))
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		all = append(all, objects[name].(T))
	}
	return all
}

// Changed returns a channel that closes at the next change. Take it before reading.
func (m *Mirror) Changed() <-chan struct{} { return m.changed.Wait() }

// Await returns when a condition on the copies holds.
func (m *Mirror) Await(ctx context.Context, condition func() bool) error {
	for {
		changed := m.Changed()
		if m.Err() == nil && condition() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
