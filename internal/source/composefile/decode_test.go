package composefile

import (
	"testing"

	"tutti/internal/stack"
)

func TestResetsDropWhatCameBefore(t *testing.T) {
	const (
		base  = "{image: a, environment: {A: a, B: b}, dns: [1.1.1.1], x-develop: {watch: [{action: rebuild, path: .}]}}"
		reset = "environment: {A: !reset null}, dns: !override [2.2.2.2], x-develop: !reset null"
	)
	of := func(definition string) string { return "services: {web: " + definition + "}\n" }
	for name, project := range map[string]files{
		"override file": {"compose.yaml": of(base), "compose.override.yaml": of("{" + reset + "}")},
		"merge key":     {"compose.yaml": of(base), "compose.override.yaml": "x-a: &a {" + reset + "}\n" + of("{<<: *a}")},
		"include":       {"a.yaml": of(base), "compose.yaml": "include: [a.yaml]\n" + of("{"+reset+"}")},
		"extends":       {"a.yaml": of(base), "compose.yaml": of("{extends: {file: a.yaml, service: web}, " + reset + "}")},
		"extended file": {
			"a.yaml":       "services: {base: " + base + ", web: {extends: base, " + reset + "}}",
			"compose.yaml": of("{extends: {file: a.yaml, service: web}}"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			enter(t, project)
			s := mustStack(t).Services["web"]
			equal(t, "environment", environmentOf(s), map[string]string{"B": "b"})
			equal(t, "dns", s.Compose.DNS, []string{"2.2.2.2"})
			equal(t, "watch rules", len(stack.Value(s.Compose.Develop).Watch), 0)
		})
	}
}
