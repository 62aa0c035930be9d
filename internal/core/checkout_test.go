package core

import (
	"strings"
	"testing"

	"tutti/internal/core/store"
	"tutti/internal/stack"
)

func TestOnAServerOnlyYesLetsAnotherProjectAtAStack(t *testing.T) {
	c := opened(t, inert{}, nil)
	wanted := &stack.Stack{Project: stack.Project{Name: "shop", Dir: t.TempDir()}}
	from := func(root string) Request {
		return Request{Kind: Up, Stack: wanted, Dir: wanted.Dir, Checkout: &stack.Checkout{Roots: []string{root}}}
	}
	deploy := func(request Request) {
		if err := c.write(func(w *writer) { w.changeHeader(func(header *store.Stack) { c.claim(header, request) }) }); err != nil {
			t.Fatal(err)
		}
	}
	first, second := from("first"), from("second")
	deploy(first)
	deploy(Request{Kind: Up, Stack: wanted}) // as when it starts on demand from its last revision
	if err := c.checkOwner(second); err == nil || !strings.Contains(err.Error(), "another project") || c.checkOwner(first) != nil {
		t.Fatalf("the second got %v, and the first %v", err, c.checkOwner(first))
	}
	if second.Yes = true; c.checkOwner(second) != nil {
		t.Fatal("--yes is refused")
	}
	if deploy(second); c.checkOwner(first) == nil {
		t.Error("the first may take the stack back unasked")
	}
	if first.key() != second.key() {
		t.Error("a teammate's `up` would not resume the same one of another's")
	}
}
