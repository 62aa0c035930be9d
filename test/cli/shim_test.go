package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// asCompose runs tutti under Compose's name. It must exit with the code.
func (p project) asCompose(code int, args ...string) result {
	p.t.Helper()
	self, err := os.Executable()
	if err != nil {
		p.t.Fatal(err)
	}
	var stdout, stderr strings.Builder
	command := &exec.Cmd{Path: self, Args: append([]string{"/plugins/docker-compose"}, args...), Dir: p.dir, Env: p.env, Stdout: &stdout, Stderr: &stderr}
	err = command.Run()
	r := result{p.t, command, stdout.String(), stderr.String()}
	if command.ProcessState.ExitCode() != code {
		p.t.Fatalf("want exit code %d, got %v: %s", code, err, r)
	}
	return r
}

func TestUnderComposesNameItReportsComposesVersion(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	var own struct{ Compose string }
	p.run(0, "version", "--json").decode(&own)
	for line, want := range map[string]string{
		"version": "Docker Compose version vX", "-v": "Docker Compose version vX", "-p shop --version": "Docker Compose version vX",
		"--version --short": "X", "-D -l warn compose version --short": "X", "compose version -f json": `{"version":"vX"}`,
	} {
		p.asCompose(0, strings.Fields(line)...).outputIs(strings.Replace(want, "X", own.Compose, 1) + "\n")
	}
	var plugin struct{ SchemaVersion, Vendor, Version string }
	p.asCompose(0, "docker-cli-plugin-metadata").decode(&plugin)
	if plugin.SchemaVersion != "0.1.0" || plugin.Vendor == "" || plugin.Version != "v"+own.Compose {
		t.Errorf("Docker is told %+v", plugin)
	}
	p.run(2, "docker-cli-plugin-metadata")
}

func TestUnderComposesNameItTakesDockersFlagsAndComposesCodes(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("compose.yaml", "services: {compose: {image: a}}")
	for _, line := range []string{"--tls --config=compose compose config --services", "-p compose -H unix:///none --log-level=debug config --services compose"} {
		p.asCompose(0, strings.Fields(line)...).outputIs("compose\n")
	}
	p.asCompose(0, "__complete", "compose", "logs", "").says("compose\n")
	p.asCompose(0, "compose", "up", "--help").says("docker compose up")

	socket := filepath.Join(p.dir, "chosen.sock")
	p.asCompose(1, "-H", "unix://"+socket, "compose", "pull").says(socket)
	p.asCompose(1, "-c", "nowhere", "compose", "pull").says(`context "nowhere"`)
	p.asCompose(1, "-c", "default", "-H", "unix://"+socket, "compose", "pull").says("cannot be used together")
	p.write("config.json", `{"currentContext": "configured"}`)
	p.with("DOCKER_HOST=").asCompose(1, "--config", ".", "compose", "pull").says(`context "configured"`)

	for _, line := range []string{"upp", "up --nope", "-f missing.yaml config"} {
		p.asCompose(1, strings.Fields(line)...).outputIs("")
	}
}
