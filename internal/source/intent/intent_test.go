package intent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"tutti/internal/core"
	"tutti/internal/host/home"
	"tutti/internal/host/proc"
	"tutti/internal/source/catalog"
	"tutti/internal/source/catalog/appfiles"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// These tests stand where the daemon does: in another folder than the user, with other variables, and with no one to ask.

// fakeDaemon has the same app, or none, in every stack. It also resolves every target, to a server named after its context.
type fakeDaemon struct {
	folder string
	app    *stack.App
	places target.Places
	stacks []core.Summary
	status core.Status
	plan   func(core.Request) core.PlanResult
}

func (d *fakeDaemon) List(context.Context, *target.Connection) ([]core.Summary, error) {
	return slices.Clone(d.stacks), nil
}

func (d *fakeDaemon) Places(context.Context, string) (target.Places, error) { return d.places, nil }

func (d *fakeDaemon) Installation(context.Context, core.Ref) (appfiles.Installation, error) {
	return appfiles.Installation{App: d.app, Folder: appfiles.Folder(d.folder), Exists: d.app != nil, Down: true}, nil
}

func (d *fakeDaemon) Status(context.Context, core.Ref, core.Selection, bool) (core.Status, error) {
	return d.status, nil
}

func (d *fakeDaemon) Plan(_ context.Context, _ core.Ref, request core.Request, _ bool) (core.PlanResult, error) {
	return d.plan(request), nil
}

func (*fakeDaemon) Cluster(q ClusterQuery, _ proc.Env) (target.Cluster, bool, error) {
	return target.Cluster{Target: q.Target, Server: q.Context, Namespace: q.Namespace}, false, nil
}

func (*fakeDaemon) DataCentre(settings stack.Target, _ proc.Env) (*target.Connection, error) {
	return &target.Connection{Triton: &target.DataCentre{Target: settings.Name}}, nil
}

func daemonOf(c *Caller) *fakeDaemon { return c.Daemon.(*fakeDaemon) }

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o700)); err != nil {
		t.Fatal(err)
	}
}

// newCaller has a catalog whose one app is named demo.
func newCaller(t *testing.T, app string, env ...string) *Caller {
	t.Helper()
	t.Setenv(home.Variable, t.TempDir())
	dir, err := home.Open()
	if err != nil {
		t.Fatal(err)
	}
	apps := t.TempDir()
	write(t, filepath.Join(apps, "demo.yaml"), app)
	if _, err := catalog.Open(dir, nil).Add(t.Context(), catalog.Addition{Name: "team", Source: apps}); err != nil {
		t.Fatal(err)
	}
	elsewhere := t.TempDir()
	write(t, filepath.Join(elsewhere, "compose.yaml"), "services: {other: {image: other}}\nx-tutti: {targets: {other: {type: local}}}")
	t.Chdir(elsewhere)
	t.Setenv("WORD", "the daemon's")
	daemon := &fakeDaemon{folder: t.TempDir()}
	return &Caller{
		Daemon: daemon, Resolver: daemon, Home: dir, Env: env,
		Connection: func() (*target.Connection, error) { return &target.Connection{Host: "unix:///engine"}, nil },
	}
}

// inShop returns a caller in the folder shop, which has a file unless that is empty.
func inShop(t *testing.T, content string, file composefile.Options) (c *Caller, dir string) {
	t.Helper()
	c, dir = newCaller(t, "services: {app: {image: app}}", "SHELL=own"), filepath.Join(t.TempDir(), "shop")
	write(t, filepath.Join(dir, ".env"), "WORD=the file's")
	if content != "" {
		write(t, filepath.Join(dir, "compose.yaml"), content)
	}
	c.File = func() composefile.Options {
		file.Cwd, file.Environ, file.Stdin = dir, c.Env, strings.NewReader(content)
		return file
	}
	return c, dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func variable(w *Wanted, service, name string) string {
	return stack.Value(w.Request.Stack.Services[service].Compose.Environment[name])
}

func TestUpKnowsOnlyTheCallersSurroundings(t *testing.T) {
	c := newCaller(t, "services: {app: {image: app}}", "OWN=the user's")
	dir := filepath.Join(t.TempDir(), "shop")
	write(t, filepath.Join(dir, "compose.yaml"), `services: {api: {image: api, environment: {A: $OWN, B: $WORD, C: $UNSET}}}`)
	write(t, filepath.Join(dir, ".env"), "OWN=overruled\nWORD=the file's")
	c.File = func() composefile.Options { return composefile.Options{Cwd: dir} }
	var warnings []string
	c.Warn = func(message string) { warnings = append(warnings, message) }

	w, err := c.Up(t.Context(), UpOptions{Scale: map[string]int{"api": 3}})
	if err != nil {
		t.Fatal(err)
	}
	if a, b := variable(w, "api", "A"), variable(w, "api", "B"); a != "the user's" || b != "the file's" {
		t.Errorf("the variables are %q and %q", a, b)
	}
	if r := w.Request; r.Kind != core.Up || r.Dir != dir || !slices.Equal(r.Env, c.Env) || r.FileEnv.Get("WORD") != "the file's" || r.FileEnv.Get("OWN") != "" {
		t.Errorf("the request is %+v", r)
	}
	if w.Ref.Name != "shop" || w.Ref.Connection == nil || w.Request.Stack.Services["api"].Replicas() != 3 {
		t.Errorf("it wants %+v", w)
	}
	if len(warnings) != 1 || !strings.Contains(warnings[0], "UNSET") {
		t.Errorf("the warnings are %q", warnings)
	}
	for _, bad := range []UpOptions{{Scale: map[string]int{"api": -1}}, {Scale: map[string]int{"apj": 1}}, {Request: core.Request{Pull: "often"}}} {
		if _, err := c.Up(t.Context(), bad); !isInvalid(err) {
			t.Errorf("%+v gives %v", bad, err)
		}
	}
}

func isInvalid(err error) bool {
	_, invalid := errors.AsType[*stack.InputError](err)
	return invalid
}

func TestInstallReturnsWhatItWouldAsk(t *testing.T) {
	c := newCaller(t, `
services: {app: {image: app, privileged: true, environment: {WORD: "${WORD:?}", TOKEN: "${API_TOKEN:-none}"}}}
x-tutti: {targets: {own: {type: local}}}`, "WORD=the user's")

	_, err := c.Install(t.Context(), InstallOptions{App: "demo"})
	if invalid, ok := errors.AsType[*catalog.InputsError](err); !ok || len(invalid.Errors) != 1 || invalid.Errors[0].Input != "WORD" {
		t.Fatalf("with no answer: %v", err)
	}
	options := InstallOptions{App: "demo", Answers: map[string]string{"WORD": "given", "API_TOKEN": "hush-hush"}}
	w, err := c.Install(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	if lacking := w.Unapproved(); len(lacking) != 1 || lacking[0].App != "team/demo" || w.Ref.Name != "demo" || variable(w, "app", "WORD") != "given" {
		t.Errorf("it wants %+v, and lacks %+v", w, lacking)
	}
	if w.Approve(); w.Unapproved() != nil {
		t.Error("it is still not approved")
	}
	if err := w.Explain(stack.Invalidf("hush-hush is refused")); !isInvalid(err) || strings.Contains(err.Error(), "hush") {
		t.Errorf("the refusal reads: %v", err)
	}

	c.Target = "own"
	if _, err := c.Install(t.Context(), options); !isInvalid(err) || !errors.As(err, new(*ConsentError)) {
		t.Errorf("on its own target: %v", err)
	}
	options.Yes = true
	if w, err := c.Install(t.Context(), options); err != nil || w.Unapproved() == nil {
		t.Errorf("a yes must reach the target, and leave the privileges for the plan to show: %v", err)
	}
	c.Target = "other"
	if _, err := c.Install(t.Context(), options); !isInvalid(err) {
		t.Errorf("on a target of this process's folder: %v", err)
	}
}

func TestInstallFindsProvidersOnTheCallersPath(t *testing.T) {
	programs := t.TempDir()
	write(t, filepath.Join(programs, "mine"), "#!/bin/sh\n")
	c := newCaller(t, "services: {thing: {provider: {type: mine}}}", "PATH="+programs)
	if _, err := c.Install(t.Context(), InstallOptions{App: "demo"}); err != nil {
		t.Error(err)
	}
	t.Setenv("PATH", programs)
	c.Env = proc.Env{"PATH=/nowhere"}
	if _, err := c.Install(t.Context(), InstallOptions{App: "demo"}); !isInvalid(err) {
		t.Errorf("on this process's path: %v", err)
	}
}

func TestCrossedInstallStartsAgain(t *testing.T) {
	c := newCaller(t, "services: {app: {image: app, environment: {A: $SERVICE_PASSWORD_APP}}}")
	var passwords []string
	_, err := c.Install(t.Context(), InstallOptions{App: "demo", Then: func(w *Wanted) error {
		passwords = append(passwords, variable(w, "app", "A"))
		daemonOf(c).app = w.Request.Stack.App
		return errors.New("refused")
	}})
	if err == nil || len(passwords) != 2 || passwords[0] == "" || passwords[0] != passwords[1] {
		t.Errorf("it tried %q, and ended with %v", passwords, err)
	}
}

func TestTargets(t *testing.T) {
	c := newCaller(t, "services: {app: {image: app}}")
	check := func(want string, fails bool) {
		t.Helper()
		if got, err := c.Targets(t.Context()); strings.Join(got, " ") != want || (err != nil) != fails {
			t.Errorf("got %q and %v, want %s", got, err, want)
		}
	}
	check("local kubernetes", false)
	const entries = "{prod: {type: kubernetes}, kubernetes: {context: x}, edge: {type: kubernetes}}"
	for _, file := range []string{entries, "targets: " + entries, "x-tutti: {targets: " + entries + "}"} {
		write(t, c.Home.Targets(), file)
		check("local kubernetes edge prod", false)
	}
	write(t, c.Home.Targets(), "prod: [")
	check("local kubernetes", true)
}
