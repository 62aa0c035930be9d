package core

import (
	"errors"
	"slices"
	"testing"

	"tutti/internal/core/store"
	"tutti/internal/host/home"
	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// inert is a target that is opened and closed, and asked nothing else.
type inert struct{ target.Target }

func (inert) Close() {}

// opened returns an open stack called shop on a target, with a real store.
func opened(t *testing.T, on target.Target, read FileReader) *controller {
	t.Helper()
	dir := home.Dir(t.TempDir())
	db, err := store.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	kind := anyTarget[0]
	kind.Open = func(target.Options) (target.Target, error) { return on, nil }
	e, err := New(db, dir, read, kind)
	if err != nil {
		t.Fatal(err)
	}
	c, _ := e.acquire(Ref{Name: "shop"})
	t.Cleanup(func() {
		e.Close()
		db.Close()
	})
	if err := c.open(nil); err != nil {
		t.Fatal(err)
	}
	return c
}

// anyTarget has the types that these tests look stacks up by.
var anyTarget = []target.Type{
	{Name: stack.Local, Capabilities: func(target.Location) target.Capabilities { return target.Capabilities{Local: true} }},
	{Name: stack.Kubernetes, Capabilities: shared},
	{Name: stack.GitOps, Capabilities: shared},
}

func shared(target.Location) target.Capabilities {
	return target.Capabilities{Workloads: true, SharedState: true}
}

func bareManager() *Manager {
	e := &Manager{controllers: map[string]*controller{}, types: map[stack.TargetType]target.Type{}}
	for _, kind := range anyTarget {
		e.types[kind.Name] = kind
	}
	return e
}

func TestAShellTakesThePlaceOfAStoredEnvironment(t *testing.T) {
	shell := proc.Env{"PATH=/bin", "HOME=/home/user", "LANG=C", "AWS_PROFILE=work", "KUBECONFIG=k"}
	for _, stored := range []proc.Env{nil, shell.Storable(), shell.StorableForClusters()} {
		r := bareManager().controller(Ref{Name: "shop", Cluster: &target.Cluster{}, Env: stored})
		if got := r.ref(shell).Env; !stored.IsRemnant() || !slices.Equal(got, shell) {
			t.Errorf("after %q, the cluster is reached with %q", stored, got)
		}
		if got := r.ref(stored).Env; !slices.Equal(got, shell) {
			t.Errorf("the shell's environment gave way to %q", got)
		}
	}
}

func TestWhoseABucketIs(t *testing.T) {
	e, files := bareManager(), &stack.Service{Name: "files"}
	onEngine := func(host string) *controller {
		r := e.controller(Ref{Name: "shop", Connection: &target.Connection{Host: host}})
		r.published.Store(&state{host: host, header: store.Stack{ID: r.id}})
		return r
	}
	first, second := onEngine("unix:///one").bucketOwner(files), onEngine("unix:///two").bucketOwner(files)
	if first.Place != "local" || second.Place != "local" || second.Person == "" || second.Person == first.Person {
		t.Errorf("namesakes on two engines are %+v and %+v", first, second)
	}
	onCluster := func(namespace string, route stack.Route) string {
		return e.controller(Ref{Name: "shop", Cluster: &target.Cluster{Server: "https://a", Namespace: namespace, Route: route}}).bucketOwner(files).Place
	}
	direct, throughGit, other := onCluster("shop", stack.Route{}), onCluster("shop", stack.Route{Repo: "r", Path: "apps"}), onCluster("other", stack.Route{})
	if direct != throughGit || direct == other || direct == first.Place {
		t.Errorf("a namespace is %s, through Git %s, and another %s", direct, throughGit, other)
	}
}

func TestAStackOnASecondEngineKeepsItsIDWithoutTheFirst(t *testing.T) {
	m, ref := bareManager(), Ref{Name: "shop", Connection: &target.Connection{Host: "unix:///two"}}
	m.controller(Ref{Name: "shop"}).published.Store(&state{host: "unix:///one"})
	second := m.controller(ref)
	second.published.Store(&state{stored: true})
	delete(m.controllers, "shop") // it was only looked at, and has been retired
	if got := m.IDOf(ref); got != second.id || got == "shop" {
		t.Errorf("it was %s, and is now %s", second.id, got)
	}
}

func TestAStackThatIsNotOpenRefusesUpdates(t *testing.T) {
	c := bareManager().controller(Ref{Name: "shop"})
	c.published.Store(&state{header: store.Stack{OnDemand: true}})
	if _, _, err := c.begin(Request{ID: NewID(), Kind: Down}, true); !errors.Is(err, errClosed) {
		t.Errorf("an operation got %v", err)
	}
	if kind, _ := c.departure(); kind != "" {
		t.Errorf("it is due for a %s, although its users cannot be counted", kind)
	}
}
