package kube_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube"
	"tutti/internal/target/targettest"
)

func TestContract(t *testing.T) {
	// Only the lab's cluster will do, so that no test lands on whatever a developer's kubeconfig points at.
	at, _, err := kube.Locate("contract", kube.Request{Context: "lab"}, nil, os.Environ())
	if err != nil {
		if os.Getenv("TUTTI_TEST_NO_SKIP") != "" {
			t.Fatalf("needs the lab's Kubernetes cluster: %v", err)
		}
		t.Skip("needs the lab's Kubernetes cluster")
	}
	namespaces := make(chan string, 100)
	t.Cleanup(func() {
		args := []string{"--context=lab", "delete", "--wait=false", "--ignore-not-found", "namespace"}
		for len(namespaces) > 0 {
			args = append(args, <-namespaces)
		}
		if output, err := exec.Command("kubectl", args...).CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, output)
		}
	})
	targettest.Run(t, targettest.Subject{
		Open: func(options target.Options) (target.Target, error) {
			options.Cluster = new(at)
			options.Cluster.Namespace = options.Stack
			namespaces <- options.Stack
			return kube.Open(options)
		},
		Service: func(name, script string) *stack.Service {
			s := &stack.Service{Name: name, Image: "busybox"}
			s.Compose.Name, s.Compose.Image, s.Compose.Command = name, s.Image, []string{"sh", "-c", script}
			s.Compose.StopGracePeriod = new(types.Duration(0))
			return s
		},
		Pack: func(s *stack.Stack) *stack.Stack {
			return (&stack.Deployable{Stack: s, Target: stack.Target{Name: "kubernetes", Type: stack.Kubernetes}}).Packed(nil)
		},
	})
}
