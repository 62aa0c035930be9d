package core

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/core/store"
	"tutti/internal/host/proc"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// volumeHolder is a target that has only named volumes.
type volumeHolder struct {
	inert
	mu      sync.Mutex
	volumes []string
	// late appears once a plan has been made.
	late string
}

func (*volumeHolder) Refresh(context.Context) error { return nil }

func (h *volumeHolder) Inventory(context.Context, target.InventoryQuery) (inventory plan.Inventory, _ error) {
	for _, name := range h.volumes {
		inventory.Volumes = append(inventory.Volumes, plan.Item{Data: target.NamedVolume(name)})
	}
	if h.late != "" {
		h.volumes, h.late = append(h.volumes, h.late), ""
	}
	return inventory, nil
}

func (h *volumeHolder) Provision(_ context.Context, _ *stack.Stack, step plan.ResourceStep, _ target.Reporter) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.volumes = slices.DeleteFunc(h.volumes, func(name string) bool { return name == step.Name })
	return nil
}

func downWithVolumes(r *controller, confirmed *plan.Confirmed) error {
	request := Request{
		ID: NewID(), Kind: Down, Volumes: true, Confirmed: confirmed,
		File: &stack.Project{Name: "shop"}, Declared: &stack.Declarations{Volumes: []string{"first", "second"}},
	}
	op := newOperation(r, request, true)
	return op.perform(op.ctx)
}

func TestAnOperationDeletesOnlyWhatItsPlanListed(t *testing.T) {
	holder := &volumeHolder{volumes: []string{"first"}, late: "second"}
	if err := downWithVolumes(opened(t, holder, nil), nil); err != nil || !slices.Equal(holder.volumes, []string{"second"}) {
		t.Errorf("it has left %q, with the error %v", holder.volumes, err)
	}
}

func TestAnOperationThatExceedsItsConfirmedPlanDoesNothing(t *testing.T) {
	holder := &volumeHolder{volumes: []string{"first", "second"}}
	r, shown := opened(t, holder, nil), plan.New()
	shown.AddResources(plan.Deleting(plan.Volume, "first", plan.DeletesData))
	err := downWithVolumes(r, shown.Confirm())
	if _, refused := errors.AsType[*stack.InputError](err); !refused || !strings.Contains(err.Error(), "the volume second") || len(holder.volumes) != 2 {
		t.Errorf("it has left %q, with the error %v", holder.volumes, err)
	}
	shown.AddResources(plan.Deleting(plan.Volume, "second", plan.DeletesData))
	if err := downWithVolumes(r, shown.Confirm()); err != nil || len(holder.volumes) != 0 {
		t.Errorf("with both confirmed it has left %q, with the error %v", holder.volumes, err)
	}
}

func TestWhoseDataARemovalMayDelete(t *testing.T) {
	dir := t.TempDir()
	project := func(file string) stack.Project {
		return stack.Project{Name: "shop", Dir: dir, Files: []string{filepath.Join(dir, file)}}
	}
	main, tests, renamed := project("compose.yaml"), project("tests.yaml"), project("renamed.yaml")
	if err := errors.Join(os.WriteFile(main.Files[0], nil, 0o600), os.WriteFile(tests.Files[0], nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	// Each service has one named volume, called after it.
	ups := []struct {
		project  stack.Project
		services []string
	}{{renamed, []string{"ancient"}}, {tests, []string{"test"}}, {main, []string{"db", "web", "old"}}, {main, []string{"db", "web"}}}
	declaring := func(names ...string) stack.Declarations { return stack.Declarations{Services: names, Volumes: names} }
	lent := stack.Declarations{Services: []string{"db", "web"}, Volumes: []string{"web"}, External: []string{"db"}}

	for name, c := range map[string]struct {
		file    *stack.Project
		guessed bool
		now     stack.Declarations
		orphans bool
		// want lists the named volumes that go, and then the services whose other data does.
		want string
	}{
		"the file":                       {file: &main, now: declaring("db", "web"), want: "[db web] [db web]"},
		"the file, with orphans":         {file: &main, now: declaring("db", "web"), orphans: true, want: "[ancient db old web] [ancient db old web]"},
		"the other file, with orphans":   {file: &tests, now: declaring("test"), orphans: true, want: "[ancient test] [ancient test]"},
		"no file":                        {now: declaring("db", "web"), want: "[db web] [db web]"},
		"no file, and its own is broken": {want: "[db web] [db web]"},
		"no file, and its own has less":  {now: declaring("web"), want: "[web] [web]"},
		"no file, and its own has more":  {now: declaring("db", "web", "old"), want: "[db web] [db web]"},
		"no file, and its own lends one": {now: lent, orphans: true, want: "[ancient old web] [ancient db old web]"},
		"another project's folder":       {file: &stack.Project{Dir: t.TempDir()}, guessed: true, now: declaring("db", "web", "old"), want: "[db web] [db web]"},
	} {
		t.Run(name, func(t *testing.T) {
			r := opened(t, inert{}, func(context.Context, stack.Project, proc.Env) (stack.Declarations, error) {
				if c.now.Services == nil {
					return c.now, errors.New("it is broken")
				}
				return c.now, nil
			})
			for i, up := range ups {
				wanted := &stack.Stack{Project: up.project, Services: map[string]*stack.Service{}}
				for _, name := range up.services {
					wanted.Services[name] = &stack.Service{Name: name, Volumes: map[string]types.VolumeConfig{name: {Name: name}}}
				}
				if err := r.write(func(w *writer) {
					w.changeHeader(func(header *store.Stack) { r.claim(header, Request{Stack: wanted}) })
					w.addRevision(stack.Revision{Number: i + 1}, wanted.Services)
				}); err != nil {
					t.Fatal(err)
				}
			}
			request := Request{Kind: Down, Volumes: true, File: c.file, FileGuessed: c.guessed, Plan: plan.Options{RemoveOrphans: c.orphans}}
			if err := r.settleFile(t.Context(), &request); err != nil {
				t.Fatal(err)
			}
			rule := r.scopeOf(request).rule()
			var named, others []string
			for _, name := range []string{"ancient", "db", "old", "test", "web"} {
				if rule(target.NamedVolume(name)) {
					named = append(named, name)
				}
				if rule(target.AnonymousVolume("0123", name)) {
					others = append(others, name)
				}
			}
			if got := fmt.Sprint(named, others); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
			if unowned := rule(target.Data{Deletion: plan.Deletion{Kind: plan.Claim}}); unowned != (len(others) == 5) {
				t.Errorf("a claim of no known service goes: %t", unowned)
			}
		})
	}
}

func TestAVolumeThatAnotherFilesServiceBorrowsIsNotListed(t *testing.T) {
	r, other := opened(t, inert{}, nil), filepath.Join(t.TempDir(), "tests.yaml")
	if err := os.WriteFile(other, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	borrower := &stack.Service{Name: "test", Volumes: map[string]types.VolumeConfig{"lent": {Name: "lent", External: true}}}
	r.set(func(s *state) {
		s.header.Down, s.header.Project = false, stack.Project{Dir: filepath.Dir(other), Files: []string{other}}
		s.records = map[string]stack.Record{"test": {Spec: borrower}}
	})
	r.view.Put(stack.Instance{ID: "1", Service: "test"})
	rule := r.scopeOf(Request{Kind: Down, Volumes: true, File: &stack.Project{}, Declared: &stack.Declarations{Volumes: []string{"lent", "own"}}}).rule()
	if lent, own := rule(target.NamedVolume("lent")), rule(target.NamedVolume("own")); lent || !own {
		t.Errorf("the borrowed volume goes: %t; the other: %t", lent, own)
	}
}
