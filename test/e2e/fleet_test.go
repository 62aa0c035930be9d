package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"tutti/internal/target/gitops/gittest"
)

var fluxAnswers = sync.OnceValue(func() bool {
	return clusterAnswers() && exec.Command("kubectl", "get", "namespace", "flux-system").Run() == nil
})

// fleet is a repository on a Git server, with a Kustomization that applies its folder apps every ten minutes.
type fleet struct {
	p *project
	// url is the repository's, dir holds it, and clone is an administrator's checkout.
	url, dir, clone string
	// namespace has Flux's objects.
	namespace string
	// beforePush, if set, runs once, when a push has begun and before it is received.
	beforePush atomic.Pointer[func()]
}

const theirKustomization = "# The team's apps.\nresources:\n- theirs.yaml   # keep this first\n"

// newFleet returns a project whose commands go to its target `prod`, once its file has fleet.target.
func newFleet(t *testing.T, p *project, spec string) *fleet {
	t.Helper()
	root := t.TempDir()
	f := &fleet{p: p, dir: filepath.Join(root, "fleet.git"), clone: filepath.Join(root, "clone"), namespace: p.name + "-flux"}
	handler, err := gittest.Handler(root, func(receive func()) {
		if rival := f.beforePush.Swap(nil); rival != nil {
			(*rival)()
		}
		receive()
	})
	must(t, err)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	f.url = server.URL + "/fleet.git"
	p.other("git", "init", "--quiet", "--bare", "--initial-branch=main", f.dir)
	p.other("git", "init", "--quiet", "--initial-branch=main", f.clone)
	f.git("remote", "add", "origin", f.dir)
	f.push("apps/kustomization.yaml", theirKustomization, "apps/theirs.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: "+f.namespace+"}}")
	f.kubectl(fmt.Sprintf(`---
{apiVersion: v1, kind: Namespace, metadata: {name: %s}}
---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: fleet}, spec: {url: %q, ref: {branch: main}, interval: 10m}}
---
{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: apps},
  spec: {sourceRef: {kind: GitRepository, name: fleet}, path: ./apps, interval: 10m, prune: true, %s}}`, f.namespace, f.url, spec), "create", "-f", "-")
	t.Cleanup(func() { f.kubectl("", "delete", "namespace", f.namespace, "--wait=false") })
	f.kubectl("", "wait", "kustomization/apps", "--for=condition=Ready", "--timeout=3m")
	return f
}

func newGitProject(t *testing.T, spec string) (*project, *fleet) {
	t.Helper()
	if !fluxAnswers() {
		lacks(t, "the lab's Flux")
	}
	home := t.TempDir()
	must(t, os.WriteFile(filepath.Join(home, "gitconfig"), []byte("[user]\nname = A Tester\nemail = tester@example.com\n"), 0o600))
	p := newDeployedProject(t).with("TUTTI_TARGET=prod", "GIT_CONFIG_GLOBAL="+filepath.Join(home, "gitconfig"))
	return p, newFleet(t, p, spec)
}

// target is the end of a Compose file. Variables can bend it.
func (f *fleet) target(more string) string {
	return fmt.Sprintf("\nx-tutti: {targets: {prod: {type: gitops, repo: '${REPO:-%s}', branch: '${BRANCH:-main}', path: '${FOLDER:-apps}', kustomization: '%s/${APPLIER:-apps}', %s}}}",
		f.url, f.namespace, more)
}

func (f *fleet) kubectl(input string, args ...string) string {
	f.p.t.Helper()
	return f.p.tryKubectl(input, append([]string{"--namespace", f.namespace}, args...)...).exits(0).stdout
}

func (f *fleet) git(args ...string) string {
	f.p.t.Helper()
	return f.p.other("git", append([]string{"-C", f.clone, "-c", "user.name=Admin", "-c", "user.email=admin@example.com"}, args...)...)
}

// served asks the server's own repository.
func (f *fleet) served(args ...string) string {
	f.p.t.Helper()
	return strings.TrimSpace(f.p.other("git", append([]string{"-C", f.dir}, args...)...))
}

func (f *fleet) head() string { return f.served("rev-parse", "main") }

func (f *fleet) files() string {
	return strings.Join(strings.Fields(f.served("ls-tree", "-r", "--name-only", "main")), " ")
}

// push commits pairs of a path and its content, as someone else.
func (f *fleet) push(pairs ...string) {
	f.p.t.Helper()
	if f.served("branch") != "" {
		f.git("pull", "--quiet", "origin", "main")
	}
	for i := 0; i < len(pairs); i += 2 {
		must(f.p.t, os.MkdirAll(filepath.Dir(filepath.Join(f.clone, pairs[i])), 0o755))
		must(f.p.t, os.WriteFile(filepath.Join(f.clone, pairs[i]), []byte(pairs[i+1]), 0o644))
	}
	f.git("add", ".")
	f.git("commit", "--quiet", "--message=An administrator's change")
	f.git("push", "--quiet", "origin", "main")
}

// reconcile returns when Flux has fetched the head.
func (f *fleet) reconcile() {
	f.p.t.Helper()
	f.kubectl("", "annotate", "gitrepository/fleet", "--overwrite", "reconcile.fluxcd.io/requestedAt="+f.head())
	f.kubectl("", "wait", "gitrepository/fleet", "--timeout=3m", "--for=jsonpath={.status.artifact.revision}=main@sha1:"+f.head())
}

// omits checks the whole history.
func (f *fleet) omits(values ...string) {
	f.p.t.Helper()
	history := f.served("log", "--patch", "--text", "main")
	for _, value := range values {
		if strings.Contains(history, value) || strings.Contains(history, strings.TrimRight(base64.StdEncoding.EncodeToString([]byte(value)), "=")) {
			f.p.t.Errorf("%q has entered Git:\n%s", value, history)
		}
	}
}
