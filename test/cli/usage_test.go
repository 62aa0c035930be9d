package cli

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

const threeServices = "services: {db: {image: a}, api: {image: a}, other: {image: a}}"

func TestEveryCommandHasHelpWithExamples(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	example := regexp.MustCompile(`Examples:\n +.*tutti`)
	var visited []string
	var visit func(path ...string)
	visit = func(path ...string) {
		visited = append(visited, strings.Join(path, " "))
		help := p.run(0, slices.Concat(path, []string{"--help"})...)
		if !example.MatchString(help.stdout) {
			t.Errorf("no examples: %s", help)
		}
		if len(path) > 0 && path[0] != "daemon" || len(path) > 1 {
			return
		}
		for line := range strings.Lines(p.run(0, slices.Concat([]string{"__complete"}, path, []string{""})...).stdout) {
			if name, _, described := strings.Cut(line, "\t"); described && name != "help" {
				visit(slices.Concat(path, []string{name})...)
			}
		}
	}
	visit()
	for _, name := range []string{"up", "why", "daemon stop", "completion"} {
		if !slices.Contains(visited, name) {
			t.Errorf("the help of %s was not read", name)
		}
	}
}

func TestVersion(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	var got struct{ Version string }
	p.run(0, "version", "--json").decode(&got)
	p.run(0, "version", "--short").outputIs(got.Version + "\n")
	p.run(0, "--version").says("tutti " + got.Version)
}

func TestCompletion(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	for _, shell := range []string{"bash", "zsh", "fish"} {
		p.run(0, "completion", shell).says("__complete")
	}
	p.write("compose.yaml", threeServices)
	p.run(0, "__complete", "logs", "db", "").says("api\n", "other\n").omits("db\n")
	p.write("named.yaml", "services: {web: {image: nginx}}")
	p.run(0, "__complete", "-f", "named.yaml", "up", "").says("web\n")
}

func TestBadUsageExitsWith2AndPrintsNoResult(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("compose.yaml", threeServices)
	p.run(2, "upp").says(`"up"`)
	for _, line := range []string{
		"up --nope", "up --wait --no-wait", "up -d --exit-code-from api", "up -d --wait-timeout soon",
		"-f missing.yaml config", "exec api", "logs --tail x", "daemon halt", "completion nope", "help nope",
	} {
		p.run(2, strings.Fields(line)...).outputIs("")
	}
}

func TestWatchRefusesBadUsage(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("compose.yaml", "services: {app: {image: busybox, develop: {watch: [{path: ., action: rebuild}]}}}")
	p.run(2, "watch").says("compose.yaml:", "rebuild needs a `build` section")
	p.run(2, "watch", "ap").says(`"app"`)
	p.run(2, "up", "-d", "--watch").says("cannot be used together")
}
