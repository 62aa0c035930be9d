package main

import (
	"os"
	"os/exec"
	"strings"

	"tutti/internal/stack"
)

// lackError names what a case cannot run without.
type lackError string

func (e lackError) Error() string { return "it needs " + string(e) }

func need(present bool, what string) { expect(present, "%w", lackError(what)) }

func isProgram(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}

func needPrograms(names ...string) {
	for _, name := range names {
		need(isProgram(name), "`"+name+"` on the path")
	}
}

func needProcFiles() {
	_, err := os.Stat("/proc/self/schedstat")
	need(err == nil, "Linux's /proc")
}

// needEngine makes sure of an engine with the stack's images.
func (t *trial) needEngine(s *stack.Stack) {
	for _, service := range s.Services {
		t.needImage(service.Image)
	}
}

func (t *trial) needImage(image string) {
	if docker := t.tool("docker"); !docker.succeeds("image", "inspect", image) {
		need(docker.succeeds("info"), "a Docker engine")
		docker.run("pull", image)
	}
}

// needCompose returns its command line and name. Where there are both, it takes the later.
func (t *trial) needCompose() (program []string, name string) {
	for _, candidate := range [][]string{{"docker", "compose"}, {"docker-compose"}} {
		if version, err := t.tool(candidate...).command("version", "--short").Output(); err == nil && !strings.HasPrefix(string(version), "1.") {
			program, name = candidate, "Compose "+strings.TrimSpace(string(version))
		}
	}
	need(program != nil, "Docker Compose")
	return program, name
}

// needCluster takes only the lab's, so that no run lands on whatever a developer's kubeconfig points at.
func (t *trial) needCluster() {
	kubectl := t.tool("kubectl")
	current, _ := kubectl.command("config", "current-context").Output() // an error prints no name
	isLabs := strings.TrimSpace(string(current)) == "lab"
	need(isLabs && kubectl.succeeds("get", "--raw", "/readyz", "--request-timeout=20s"), "the lab's Kubernetes cluster (`lab/lab up kube`)")
}
