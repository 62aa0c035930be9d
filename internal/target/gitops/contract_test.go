package gitops_test

import (
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/gitops"
	"tutti/internal/target/gitops/gittest"
	"tutti/internal/target/kube"
	"tutti/internal/target/targettest"
)

// pipeline has Flux apply the repository of one stack, given its name and the server's address.
const pipeline = `---
{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s-flux}}
---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: fleet, namespace: %[1]s-flux},
  spec: {url: "%[2]s/%[1]s", ref: {branch: main}, interval: 10m}}
---
{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: apps, namespace: %[1]s-flux},
  spec: {sourceRef: {kind: GitRepository, name: fleet}, path: ./, interval: 10m, prune: true}}`

func run(input, program string, args ...string) error {
	command := exec.Command(program, args...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", command, err, output)
	}
	return nil
}

func newRepository(dir string) error {
	if err := run("", "git", "init", "--quiet", "--bare", "--initial-branch=main", dir); err != nil {
		return err
	}
	return run("commit refs/heads/main\ncommitter Admin <admin@example.com> 0 +0000\ndata 0\nM 644 inline README\ndata 0\n", "git", "-C", dir, "fast-import", "--quiet")
}

func TestContract(t *testing.T) {
	// Only the lab's cluster will do, so that no test lands on whatever a developer's kubeconfig points at.
	at, _, err := kube.Locate("contract", kube.Request{Context: "lab"}, nil, os.Environ())
	if err == nil {
		err = run("", "kubectl", "--context=lab", "get", "namespace", "flux-system")
	}
	if err != nil {
		if os.Getenv("TUTTI_TEST_NO_SKIP") != "" {
			t.Fatalf("needs the lab's Flux: %v", err)
		}
		t.Skip("needs the lab's Flux")
	}
	root := t.TempDir()
	config := filepath.Join(t.TempDir(), "gitconfig")
	if err := os.WriteFile(config, []byte("[user]\nname = A Tester\nemail = tester@example.com\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	handler, err := gittest.Handler(root, func(receive func()) { receive() })
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		defer server.Close()
		args := []string{"--context=lab", "delete", "--wait=false", "--ignore-not-found", "namespace"}
		repositories, _ := os.ReadDir(root)
		for _, repository := range repositories {
			args = append(args, repository.Name(), repository.Name()+"-flux")
		}
		if err := run("", "kubectl", args...); err != nil {
			t.Error(err)
		}
	})
	targettest.Run(t, targettest.Subject{
		Open: func(options target.Options) (target.Target, error) {
			dir := filepath.Join(root, options.Stack)
			if _, err := os.Stat(dir); err != nil {
				if err := newRepository(dir); err != nil {
					return nil, err
				}
				if err := run(fmt.Sprintf(pipeline, options.Stack, server.URL), "kubectl", "--context=lab", "create", "-f", "-"); err != nil {
					return nil, err
				}
			}
			options.Env, options.Cluster = options.Env.With("GIT_CONFIG_GLOBAL="+config), new(at)
			options.Cluster.Namespace = options.Stack
			options.Cluster.Route = stack.Route{Repo: server.URL + "/" + options.Stack, Kustomization: options.Stack + "-flux/apps"}
			return gitops.Open(options)
		},
		Service: func(name, script string) *stack.Service {
			s := &stack.Service{Name: name, Image: "busybox"}
			s.Compose.Name, s.Compose.Image, s.Compose.Command = name, s.Image, []string{"sh", "-c", script}
			s.Compose.StopGracePeriod = new(types.Duration(0))
			return s
		},
		Pack: func(s *stack.Stack) *stack.Stack {
			return (&stack.Deployable{Stack: s, Target: stack.Target{Name: "prod", Type: stack.GitOps}}).Packed(nil)
		},
	})
}
