package core

import (
	"errors"
	"strings"
	"testing"

	"tutti/internal/core/store"
	"tutti/internal/host/home"
	"tutti/internal/stack"
)

// midUp returns an `up` of a stack that has the service api. It takes no step by itself, so that a test can put
// its steps in any order with another request's.
func midUp(t *testing.T) *operation {
	t.Helper()
	dir := home.Dir(t.TempDir())
	db, err := store.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	e, err := New(db, dir, nil, anyTarget...)
	if err != nil {
		t.Fatal(err)
	}
	r := e.controller(Ref{Name: "shop"})
	r.hdr.Down, r.records = false, map[string]stack.Record{"api": {Spec: &stack.Service{Name: "api"}, Digest: "v1"}}
	r.view.Put(stack.Instance{ID: "1", Service: "api", Index: 1, Digest: "v1", Phase: stack.PhaseRunning})
	request := Request{ID: NewID(), Kind: Up}
	up := newOperation(r, request, true)
	r.current = up
	t.Cleanup(func() {
		e.close() // so that a successor takes no step either
		close(up.done)
		e.Close()
		db.Close()
	})
	return up
}

func updateAPI(w *writer) { w.changeRecord("api", func(r *stack.Record) { r.Digest = "v2" }) }

func scaleAPI() Request { return Request{ID: NewID(), Kind: Scale, Replicas: map[string]int{"api": 3}} }

func TestARequestThatNoLongerAppliesSupersedesNothing(t *testing.T) {
	up := midUp(t)
	if err := up.writeIntent(updateAPI); err != nil {
		t.Fatal(err)
	}
	_, _, err := up.stack.begin(scaleAPI(), true)
	if refusal, ok := errors.AsType[*stack.InputError](err); !ok || !strings.Contains(refusal.Message, "in the middle of an update") {
		t.Errorf("the scale got %v", err)
	}
	if up.ctx.Err() != nil {
		t.Error("the up was superseded")
	}
}

func TestASupersededOperationStoresNoIntent(t *testing.T) {
	up := midUp(t)
	if _, _, err := up.stack.begin(scaleAPI(), true); err != nil {
		t.Fatal(err)
	}
	err := up.writeIntent(updateAPI)
	if _, superseded := errors.AsType[*supersededError](err); !superseded || up.stack.record("api").Digest != "v1" {
		t.Errorf("the up got %v, and api is to be %s", err, up.stack.record("api").Digest)
	}
}
