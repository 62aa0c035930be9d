package composefile

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"tutti/internal/stack"
)

func loadTarget(t *testing.T, name, entries string) (stack.Target, error) {
	t.Helper()
	enter(t, only(web+"volumes: {data: {}}\nx-tutti:\n  targets:\n"+entries))
	l, err := Load(t.Context(), Options{}, Selection{})
	if err != nil {
		return stack.Target{}, err
	}
	return l.Target(name)
}

func TestBuiltInTargetsNeedNoEntry(t *testing.T) {
	for _, kind := range []stack.TargetType{stack.Local, stack.Kubernetes} {
		target, err := loadTarget(t, string(kind), "    prod: {}")
		must(t, err)
		equal(t, "the target", target, stack.Target{Name: string(kind), Type: kind})
	}
}

func TestErrorsOfATargetHaveLines(t *testing.T) {
	for setting, want := range map[string]string{
		"namspace: a":                              `unknown key "namspace"; did you mean "namespace"?`,
		"namespace: My_Shop":                       "write it as in my-shop",
		"registry: https://r.example":              "no scheme or tag",
		"storage: {size: 10GB}":                    "write it as in 10Gi",
		"volumes: {dta: {size: 1Gi}}":              `did you mean "data"?`,
		"expose: {wbe: {host: a}}":                 `did you mean "web"?`,
		"expose: {web: {}}":                        "Set host for an Ingress",
		"expose: {web: {type: Ingress}}":           "set host",
		"expose: {web: {type: nodeport}}":          `did you mean "NodePort"?`,
		"expose: {web: {host: 192.0.2.1}}":         "a name, not an address",
		"expose: {web: {host: a, port: 80}}":       "name this entry web.80",
		"expose: {web: {type: NodePort, path: /}}": "is for an Ingress",
		"patches: {Service: []}":                   "must be a mapping",
	} {
		_, err := loadTarget(t, "prod", "    prod:\n      type: kubernetes\n      "+setting)
		if message := inputMessage(t, err); !strings.HasPrefix(message, "compose.yaml:9: x-tutti.targets.prod") || !strings.Contains(message, want) {
			t.Errorf("%s: got %q, want line 9 and %q", setting, message, want)
		}
	}
}

func TestATargetHasOneType(t *testing.T) {
	for _, c := range [][3]string{
		{"prod", "prod: {namespace: a}", "Set type"},
		{"prod", "prod: {type: local, namespace: a}", "is for a target of type kubernetes"},
		{"local", "local: {type: kubernetes}", "another name"},
		{"prd", "prod: {type: kubernetes}", `did you mean "prod"?`},
	} {
		_, err := loadTarget(t, c[0], "    "+c[1])
		if message := inputMessage(t, err); !strings.Contains(message, c[2]) {
			t.Errorf("%s: got %q, want %q", c[1], message, c[2])
		}
	}
}

func TestDeployableLeavesTheLocalStackAlone(t *testing.T) {
	enter(t, only(web+"    x-tutti: {process: {command: a}}\n  db: {provider: {type: postgres, options: {shared: true}}}\n"))
	l, err := Load(t.Context(), Options{}, Selection{})
	must(t, err)
	away, notices, err := l.Deployable(t.Context(), stack.Target{})
	must(t, err)
	here, _, err := l.Stack()
	must(t, err)
	equal(t, "kinds", []stack.Kind{away.Services["web"].Kind(), away.Services["db"].Kind(), here.Services["web"].Kind(), here.Services["db"].Kind()},
		[]stack.Kind{stack.Container, stack.Container, stack.Process, stack.Resource})
	equal(t, "the notice", notices[0].Field, "provider.options.shared")
}

func TestCopies(t *testing.T) {
	enter(t, files{"site/a": "12", "site/in/b": "34", "linked/a": "1", "outside": "1", "big/a": "12345", "big/b": "67890"})
	must(t, os.Symlink("in/b", "site/c"))
	must(t, os.Symlink("../outside", "linked/out"))
	copies := ReadCopies([]string{"site", "outside", "linked", "big", "missing", os.DevNull}, 8)
	file := func(path, content string) stack.CopiedFile {
		return stack.CopiedFile{Path: path, Mode: 0o600, Content: []byte(content)}
	}
	equal(t, "a folder", copies["site"], stack.Copy{Folder: true, Files: []stack.CopiedFile{file("a", "12"), file("c", "34"), file("in/b", "34")}})
	equal(t, "a file", copies["outside"], stack.Copy{Files: []stack.CopiedFile{file("outside", "1")}})
	for source, want := range map[string]string{"linked": "at out, ", "big": "over the limit", "missing": "missing: ", os.DevNull: "kernel"} {
		if c := copies[source]; !strings.Contains(c.Problem, want) || c.Files != nil {
			t.Errorf("%s: got %+v, want the problem %q", source, c, want)
		}
	}
}

func TestAProviderHasAFormForEachTarget(t *testing.T) {
	const file = "services: {r: {provider: {type: x}, volumes: ['./a:/a:ro']}}\nx-tutti: {providers: {x: {%s}}}"
	enter(t, only(fmt.Sprintf(file, "command: [here]")))
	before := mustStack(t).Services["r"]
	write(t, only(fmt.Sprintf(file, "image: i, command: [away], process: {command: [here]}")))
	l, err := Load(t.Context(), Options{}, Selection{})
	must(t, err)
	away, _, err := l.Deployable(t.Context(), stack.Target{})
	must(t, err)
	here, notices, err := l.Stack()
	must(t, err)
	equal(t, "on a cluster", *away.Services["r"].Provider, stack.Provider{Type: "x", Kind: stack.Declared, Image: "i", Command: []string{"away"}})
	equal(t, "on this machine it does not run again", here.Services["r"].Digest(), before.Digest())
	equal(t, "notices", notices, nil)
}

func TestWhatAClusterDropsOfAConfigIsNamedOnce(t *testing.T) {
	enter(t, only("services: {a: {image: a, configs: [c, plain], secrets: [s]}, b: {image: a, configs: [c]}}\n"+
		"configs: {c: {content: a, name: other, labels: {a: b}}, plain: {content: a}}\nsecrets: {s: {external: true, name: theirs}}"))
	l, err := Load(t.Context(), Options{}, Selection{})
	must(t, err)
	_, notices, err := l.Deployable(t.Context(), stack.Target{})
	must(t, err)
	var fields []string
	for _, notice := range notices {
		fields = append(fields, notice.Field)
	}
	equal(t, "fields", fields, []string{"configs.c.name", "configs.c.labels"})
}

func TestATargetIsLentToAnApp(t *testing.T) {
	dir := enter(t, files{
		"app/compose.yaml": web + "    volumes: [my_data:/d]\nvolumes: {my_data: }",
		"targets.yaml": `prod:
  type: kubernetes
  context: ${CONTEXT}
  expose: {web: {host: a.example.com}, api: {type: NodePort}}
  volumes: {my_data: {size: 2Gi}, other: {size: 3Gi}}
  patches: {Deployment: {}, Deployment/api: {}, PersistentVolumeClaim/my-data: {}}
invalid: {type: kubernetes, namespce: x}`,
	})
	_, err := FileTarget(t.Context(), "targets.yaml", nil, "invalid")
	equal(t, "an error has its line", strings.HasPrefix(inputMessage(t, err), "targets.yaml:7: "), true)
	lent, err := FileTarget(t.Context(), "targets.yaml", []string{"CONTEXT=far"}, "prod")
	must(t, err)
	loaded, err := Load(t.Context(), (&Sandbox{Source: dir + "/app", Dir: dir + "/app", Target: lent}).Options("one"), Selection{})
	must(t, err)
	got, err := loaded.Target("prod")
	must(t, err)
	equal(t, "what fits", slices.Concat([]string{got.Context}, sortedKeys(got.Expose), sortedKeys(got.Volumes), sortedKeys(got.Patches)),
		[]string{"far", "web", "my_data", "Deployment", "PersistentVolumeClaim/my-data"})
}
