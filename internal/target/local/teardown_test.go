package local_test

import (
	"testing"

	"tutti/internal/core/store"
	"tutti/internal/host/home"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local"
)

func TestPortsAreRememberedUntilTheDataGoes(t *testing.T) {
	dir := home.Dir(t.TempDir())
	db, err := store.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	notes := db.Notes("shop")
	opened, err := local.Open(target.Options{Stack: "shop", Dir: dir.Stack("shop"), Home: dir, ID: "shop", Notes: notes, View: target.NewView(func(_, _ *stack.Instance) {})})
	if err != nil {
		t.Fatal(err)
	}
	defer opened.Close()
	web := &stack.Service{Name: "web", Tutti: stack.Extension{
		Process: &stack.HostCommand{Command: []string{"true"}}, Endpoints: map[string]stack.Endpoint{"http": {PortEnv: "PORT", Protocol: stack.HTTP}},
	}}
	if _, err := opened.(target.Placer).Place(t.Context(), &stack.Stack{Services: map[string]*stack.Service{"web": web}}, target.PlaceOptions{}); err != nil {
		t.Fatal(err)
	}
	all := func(target.Data) bool { return true }
	for _, c := range []struct {
		options target.TeardownOptions
		want    int
	}{{target.TeardownOptions{}, 1}, {target.TeardownOptions{Drop: all, Spared: []string{"other"}}, 1}, {target.TeardownOptions{Drop: all}, 0}} {
		if _, err := target.TearDown(t.Context(), opened, c.options); err != nil {
			t.Fatal(err)
		}
		if stored, err := notes.Load(""); err != nil || len(stored) != c.want || len(opened.Addresses("web")) != c.want {
			t.Fatalf("want %d addresses after %+v, got %v and the notes %s, with the error %v", c.want, c.options, opened.Addresses("web"), stored, err)
		}
	}
}
