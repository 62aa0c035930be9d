package main

import (
	"context"
	"os/exec"
	"strings"

	"tutti/internal/stack"
)

// lackError names what a case cannot run without.
type lackError string

func (e lackError) Error() string { return "it needs " + string(e) }

func needPrograms(names ...string) error {
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			return lackError("`" + name + "` on the path")
		}
	}
	return nil
}

var dockerProgram = tool{args: []string{"docker"}}

// needContainers is needEngine that also returns Compose's command line and name.
func needContainers(ctx context.Context, s *stack.Stack) (compose []string, name string, err error) {
	if err := needEngine(ctx, s); err != nil {
		return nil, "", err
	}
	for _, compose = range [][]string{{"docker-compose"}, {"docker", "compose"}} {
		if version, err := (tool{args: compose}).output(ctx, "version", "--short"); err == nil && !strings.HasPrefix(version, "1.") {
			return compose, "Compose " + strings.TrimSpace(version), nil
		}
	}
	return nil, "", lackError("Docker Compose")
}

// needEngine makes sure of an engine with the stack's images.
func needEngine(ctx context.Context, s *stack.Stack) error {
	if _, err := dockerProgram.output(ctx, "info"); err != nil {
		return lackError("a Docker engine")
	}
	for _, service := range s.Services {
		if _, err := dockerProgram.output(ctx, "image", "inspect", service.Image); err != nil {
			if _, err := dockerProgram.output(ctx, "pull", service.Image); err != nil {
				return err
			}
		}
	}
	return nil
}

// needCluster returns Helm's name. It takes only the lab's cluster, so that no run lands on whatever a developer's
// kubeconfig points at.
func needCluster(ctx context.Context) (string, error) {
	lack := lackError("the lab's Kubernetes cluster (`lab/lab up kube`)")
	if current, _, err := kubectl.streams(ctx, "config", "current-context"); err != nil || strings.TrimSpace(current) != "lab" {
		return "", lack
	}
	if _, err := kubectl.output(ctx, "get", "--raw", "/readyz", "--request-timeout=20s"); err != nil {
		return "", lack
	}
	if err := needPrograms("helm"); err != nil {
		return "", err
	}
	version, _, err := tool{args: []string{"helm"}}.streams(ctx, "version", "--template", "{{.Version}}")
	version, _, _ = strings.Cut(strings.TrimPrefix(version, "v"), "+")
	return "Helm " + version, err
}
