package local_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"tutti/internal/host/gateway"
	"tutti/internal/host/supervisor"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local"
	"tutti/internal/target/local/docker"
	"tutti/internal/target/targettest"
)

// TestMain lets this binary stand in for tutti's, which the target runs again as its supervisor and gateway.
func TestMain(m *testing.M) {
	modes := map[string]func(context.Context, string) error{
		"keeper":  supervisor.Serve,
		"gateway": func(ctx context.Context, dir string) error { return gateway.Serve(ctx, dir, docker.Locate) },
	}
	if len(os.Args) != 3 || modes[os.Args[1]] == nil {
		os.Exit(m.Run())
	}
	if err := modes[os.Args[1]](context.Background(), os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func TestContractWithHostProcesses(t *testing.T) {
	targettest.Run(t, targettest.Subject{
		Open: local.Open,
		Service: func(name, script string) *stack.Service {
			return &stack.Service{Name: name, Tutti: stack.Extension{Process: &stack.HostCommand{Command: []string{"sh", "-c", script}, WorkingDir: "/"}}}
		},
	})
}

func TestContractWithContainers(t *testing.T) {
	if exec.Command("docker", "info").Run() != nil {
		if os.Getenv("TUTTI_TEST_NO_SKIP") != "" {
			t.Fatal("needs a Docker engine")
		}
		t.Skip("needs a Docker engine")
	}
	connection, err := docker.Resolve("", os.Environ())
	if err != nil {
		t.Fatal(err)
	}
	targettest.Run(t, targettest.Subject{
		Open: func(options target.Options) (target.Target, error) {
			options.Connection = &connection
			return local.Open(options)
		},
		Service: func(name, script string) *stack.Service {
			s := &stack.Service{Name: name, Image: "busybox"}
			s.Compose.Name, s.Compose.Image, s.Compose.Command = name, s.Image, []string{"sh", "-c", script}
			s.Compose.NetworkMode, s.Compose.Init = "none", new(true)
			return s
		},
	})
}
