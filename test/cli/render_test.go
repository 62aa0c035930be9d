package cli

import (
	"os"
	"strings"
	"testing"
)

func TestRenderNeedsNothingAndKeepsSecrets(t *testing.T) {
	t.Parallel()
	p := newProject(t).with("GREETING=hush-hush", "API_KEY=open-up")
	if err := os.CopyFS(p.dir, os.DirFS("../e2e/testdata/cluster")); err != nil {
		t.Fatal(err)
	}

	plain := p.run(0, "render").omits("sesame", "hush-hush", "open-up").says("--show-values puts them in", "create secret generic db-postgres-password")
	p.run(0, "render").outputIs(plain.stdout)
	if strings.Contains(plain.stdout, "note:") || strings.Contains(plain.stdout, "warning:") {
		t.Errorf("a note or a warning is among the objects: %s", plain)
	}
	p.run(0, "render", "--show-values").says("sesame", "hush-hush", "open-up").omits("tutti.withheld")
	for _, change := range []string{"GREETING=other", "TUTTI_DIGEST_KEY=key"} {
		if p.with(change).run(0, "render").stdout == plain.stdout {
			t.Errorf("%s changes nothing", change)
		}
	}

	var list struct {
		Items []struct {
			Kind     string
			Metadata struct{ Namespace string }
		}
	}
	p.run(0, "render", "--json", "migrate").decode(&list)
	var kinds []string
	for _, item := range list.Items {
		if kinds = append(kinds, item.Kind); item.Metadata.Namespace != "shop" {
			t.Errorf("a %s is in the namespace %q", item.Kind, item.Metadata.Namespace)
		}
	}
	if got, want := strings.Join(kinds, " "), "PersistentVolumeClaim Secret Service Deployment Secret Job"; got != want {
		t.Errorf("a job and what it needs: got %s, want %s", got, want)
	}
	if _, err := os.Stat(p.home); !os.IsNotExist(err) {
		t.Errorf("render made a state folder (%v)", err)
	}
}

func TestRenderNamesWhatItCannotHonour(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("compose.yaml", `services:
  api:
    build: .
    ulimits: {nofile: 9}
  tool:
    command: exit 1
    x-tutti: {process: true}
x-tutti:
  targets:
    prod: {type: kubernetes, namespace: live, registry: registry.example.com/team}
`)
	p.run(2, "render").says("warning: compose.yaml:4: services.api.ulimits: has no effect", "compose.yaml:3: services.api.build: ",
		"set x-tutti.targets.kubernetes.registry", "compose.yaml:7: services.tool.x-tutti.process: ").outputIs("")
	p.run(0, "render", "--target", "prod", "api").says("image: registry.example.com/team/shop-api:latest", "namespace: live")
	p.run(2, "render", "--target", "prd").says(`did you mean "prod"?`)
	p.run(2, "render", "--target", "local").says("tutti plan")
}
