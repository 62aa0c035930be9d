package composefile

import (
	"strings"
	"testing"

	"tutti/internal/stack"
)

func loadChart(t *testing.T, options string, others files) (*stack.Service, error) {
	t.Helper()
	enter(t, files{"compose.yaml": "name: p\nservices:\n  mq:\n    provider:\n      type: helm\n      options: " + options, "chart/Chart.yaml": "name: mq"})
	write(t, others)
	l, err := Load(t.Context(), Options{}, Selection{})
	if err != nil {
		return nil, err
	}
	away, _, err := l.Deployable(t.Context(), stack.Target{})
	if err != nil {
		return nil, err
	}
	return away.Services["mq"], nil
}

func TestAChartsValuesAreMergedIntoItsOptions(t *testing.T) {
	for options, want := range map[string]string{
		`{chart: chart}`: `{"chart":"./chart","values":{}}`,
		`{chart: chart, repo: 'http://r', version: '1'}`:   `{"chart":"chart","repo":"http://r","version":"1","values":{}}`,
		`{chart: r/mq, values: {a: {b: [1, 'no', null]}}}`: `{"chart":"r/mq","values":{"a":{"b":[1,"no",null]}}}`,
		`{chart: r/mq, values: "a: 12345678901234567\n"}`:  `{"chart":"r/mq","values":{"a":12345678901234567}}`,
		`{chart: r/mq, values: one.yaml}`:                  `{"chart":"r/mq","values":{"a":{"b":1,"c":1}}}`,
		`{chart: r/mq, values: [one.yaml, two.yaml]}`:      `{"chart":"r/mq","values":{"a":{"b":1,"c":false}}}`,
	} {
		s, err := loadChart(t, options, files{"one.yaml": "a: {b: 1, c: 1}", "two.yaml": "a: {c: no}"})
		must(t, err)
		equal(t, options, s.Provider.Options, want)
	}
}

func TestALocalChartsDigestFollowsItsFilesAlone(t *testing.T) {
	digest := func(others files) string {
		others["chart/.helmignore"] = "*.swp\n/notes/\n"
		s, err := loadChart(t, "{chart: ./chart}", others) // in a new folder each time
		must(t, err)
		return s.Digest()
	}
	first := digest(files{"chart/templates/a": "1"})
	equal(t, "with what helm ignores", digest(files{"chart/templates/a": "1", "chart/templates/a.swp": "1", "chart/notes/a": "1"}), first)
	equal(t, "with other content", digest(files{"chart/templates/a": "2"}) == first, false)
	equal(t, "with another name", digest(files{"chart/templates/b": "1"}) == first, false)
}

func TestErrorsOfAChartHaveLines(t *testing.T) {
	for options, want := range map[string]string{
		"{version: '1'}":                        "chart",
		"{chart: chart, vaules: a}":             `did you mean "values"`,
		"{chart: chart, version: 1.10}":         "version",
		"{chart: ./missing}":                    "or set repo",
		"{chart: .}":                            "no Chart.yaml",
		"{chart: a, repo: 'https://me:hush@r'}": "helm repo add",
		"{chart: chart, values: missing.yaml}":  "the path of a values file",
		"{chart: chart, values: \"- a\\n\"}":    "is no mapping",
		"{chart: chart, values: \"a: [\\n\"}":   "not valid YAML",
	} {
		_, err := loadChart(t, options, nil)
		if message := inputMessage(t, err); !strings.Contains(message, want) || !strings.Contains(message, "compose.yaml:6") {
			t.Errorf("%s: got %q, want %q", options, message, want)
		}
	}
	enter(t, only("services: {a: {provider: {type: other, options: {values: {a: b}}}}}"))
	_, err := Load(t.Context(), Options{}, Selection{})
	equal(t, "another provider's mapping is refused", strings.Contains(inputMessage(t, err), "only a chart's"), true)
}
