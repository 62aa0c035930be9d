package watch

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/google/go-cmp/cmp"

	"tutti/internal/stack"
)

func serviceWith(triggers ...types.Trigger) *stack.Service {
	s := &stack.Service{Name: "app"}
	s.Compose.Build, s.Compose.Develop = &types.BuildConfig{}, &types.DevelopConfig{Watch: triggers}
	return s
}

func rulesOf(t *testing.T, s *stack.Service) Rules {
	t.Helper()
	rules, err := RulesOf(s)
	must(t, err)
	return rules
}

func describe(a Actions) string {
	var words []string
	for _, path := range PlanDeletion(a.Removals, nil, nil).Trees {
		words = append(words, "rm "+path)
	}
	for _, c := range a.Copies {
		words = append(words, "cp "+c.Target+strings.TrimSuffix(" in "+c.Base, " in /"))
	}
	for _, rule := range a.Execs {
		words = append(words, "exec "+rule.Exec.Command[0])
	}
	if a.Restart {
		words = append(words, "restart")
	}
	if a.Rebuild {
		words = append(words, "rebuild")
	}
	return strings.Join(words, ", ")
}

func TestActions(t *testing.T) {
	s := serviceWith(
		types.Trigger{Path: "/p/src", Action: "sync", Target: "/app", Ignore: []string{"vendor/", "!vendor/ours", "**/*.log"}},
		types.Trigger{Path: "/p/src/deps.txt", Action: "rebuild"},
		types.Trigger{Path: "/p/app.ini", Action: "sync+restart", Target: "/etc/app.conf"},
		types.Trigger{Path: "/p/flags", Action: "restart", Include: []string{"*.on"}},
		types.Trigger{Path: "/p/web", Action: "sync+exec", Target: "/www", Exec: types.ServiceHook{Command: []string{"reload"}}},
	)
	s.Compose.Volumes = []types.ServiceVolumeConfig{
		{Type: "bind", Source: "/p/web", Target: "/www"},
		{Type: "volume", Target: "/www/cache"},
		{Type: "volume", Target: "/app/data/db"},
	}
	container := rulesOf(t, s)
	s.Tutti.Process = &stack.HostCommand{}
	process := rulesOf(t, s)

	gone := Change{Removed: true}
	for _, test := range []struct {
		path               string
		change             Change
		container, process string
	}{
		{"/p/src/a/b.py", Change{}, "cp /app/a/b.py", "restart"},
		{"/p/src/a/b.py", gone, "rm /app/a/b.py", "restart"},
		{"/p/src/a", Change{Dir: true, Replaces: true}, "rm /app/a, cp /app/a", "restart"},
		{"/p/src", Change{Dir: true, Removed: true}, "", "restart"},
		{"/p/src/data", Change{Dir: true, Removed: true}, "", "restart"},
		{"/p/src2/a", Change{}, "", ""},
		{"/p/src/vendor/theirs", Change{}, "", ""},
		{"/p/src/vendor/ours/a", Change{}, "cp /app/vendor/ours/a", "restart"},
		{"/p/src/a/b.log", Change{}, "", ""},
		{"/p/src/.git/index", Change{}, "", ""},
		{"/p/src/a/.b.py.swp", Change{}, "", ""},
		{"/p/src/a/b.py~", Change{}, "", ""},
		{"/p/src/deps.txt", Change{}, "cp /app/deps.txt, rebuild", "restart"},
		{"/p/app.ini", Change{}, "cp /etc/app.conf, restart", "restart"},
		{"/p/flags/x.on", gone, "restart", "restart"},
		{"/p/flags/x.off", Change{}, "", ""},
		{"/p/web/index.html", gone, "exec reload", "exec reload, restart"},
		{"/p/web/cache/a", Change{}, "cp /www/cache/a in /www/cache, exec reload", "exec reload, restart"},
	} {
		changes := Changes{test.path: test.change}
		if got := describe(container.Actions(changes)); got != test.container {
			t.Errorf("%v in a container: got %q, want %q", changes, got, test.container)
		}
		if got := describe(process.Actions(changes)); got != test.process {
			t.Errorf("%v in a host process: got %q, want %q", changes, got, test.process)
		}
	}
}

func TestFolderIsRemovedInOneStep(t *testing.T) {
	rules := rulesOf(t, serviceWith(types.Trigger{Path: "/p", Action: "sync", Target: "/app"}))
	gone := Change{Removed: true, Dir: true}
	same(t, describe(rules.Actions(Changes{"/p/a": gone, "/p/a-b": gone, "/p/a/b": gone, "/p/a/b/c": gone})), "rm /app/a, rm /app/a-b")
}

func TestInAMountOnlyWhatWasCopiedIsDeleted(t *testing.T) {
	removals := []string{"/app", "/app/code", "/app/code/a", "/app/data", "/app/data/new", "/app/data/new/deep", "/app/data/new/f", "/app/data/old", "/app/data/old/db"}
	copied := Copied{"/app/data/new": true, "/app/data/new/deep": true, "/app/data/new/f": false}
	same(t, fmt.Sprint(PlanDeletion(removals, []string{"/app/data"}, copied)), "{[/app/code] [/app/data/new/f] [/app/data/new/deep /app/data/new] [/app/data/old]}")
}

func TestDockerignore(t *testing.T) {
	dir := realPath(t.TempDir())
	for _, name := range []string{"src/a", "src/gen/b", "src/gen/keep", "Dockerfile"} {
		write(t, dir, name, "")
	}
	write(t, dir, ".dockerignore", "# comment\n/src/gen\n!src/gen/keep\nDockerfile\n")
	s := serviceWith(types.Trigger{Path: dir + "/src", Action: "sync", Target: "/app"}, types.Trigger{Path: dir + "/Dockerfile", Action: "rebuild"})
	s.Compose.Build.Context = dir
	everything := func() string {
		rules := rulesOf(t, s)
		changes := rules[0].Existing()
		changes.Add(rules[1].Existing())
		return describe(rules.Actions(changes))
	}
	same(t, everything(), "cp /app/a, cp /app/gen/keep, rebuild")
	write(t, dir, "Dockerfile.dockerignore", "src/a\n")
	same(t, everything(), "cp /app/gen, cp /app/gen/b, cp /app/gen/keep, rebuild")
}

func TestFaultyRules(t *testing.T) {
	for want, trigger := range map[string]types.Trigger{
		"build":        {Path: "/p", Action: "rebuild"},
		"exec.command": {Path: "/p", Action: "sync+exec", Target: "/app"},
		"malformed":    {Path: "/p", Action: "restart", Ignore: []string{"["}},
		"tmpfs":        {Path: "/p", Action: "sync", Target: "/scratch"},
	} {
		s := serviceWith(trigger)
		s.Compose.Build, s.Compose.Tmpfs = nil, []string{"/scratch"}
		if _, err := RulesOf(s); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want an error about %s", trigger, err, want)
		}
	}
}

func TestChangesAdd(t *testing.T) {
	changes := Changes{"file": {Removed: true}, "folder": {Removed: true, Dir: true}, "brief": {}}
	changes.Add(Changes{"file": {}, "folder": {Dir: true}, "brief": {Removed: true}})
	same(t, changes, Changes{"file": {}, "folder": {Dir: true, Replaces: true}, "brief": {Removed: true}})
}

func write(t *testing.T, dir, name, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
	must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got)\n%s", diff)
	}
}
