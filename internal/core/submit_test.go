package core

import (
	"errors"
	"strings"
	"testing"

	"tutti/internal/stack"
)

// midUp returns an `up` of a stack that has the service api. It takes no step by itself, so that a test can put
// its steps in any order with another request's.
func midUp(t *testing.T) *operation {
	t.Helper()
	r := opened(t, inert{}, nil)
	r.view.Put(stack.Instance{ID: "1", Service: "api", Index: 1, Digest: "v1", Phase: stack.PhaseRunning})
	up := newOperation(r, Request{ID: NewID(), Kind: Up}, true)
	r.set(func(s *state) {
		s.header.Down, s.current, s.records = false, up, map[string]stack.Record{"api": {Spec: &stack.Service{Name: "api"}, Digest: "v1"}}
	})
	t.Cleanup(func() {
		r.manager.close() // so that a successor takes no step either
		close(up.done)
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
