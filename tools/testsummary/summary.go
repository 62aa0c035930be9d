package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// event is a line of `go test -json`. Test is empty where it is about a whole package.
type event struct {
	Action, Package, Test, Output string
	Elapsed                       float64
}

type summary struct {
	out    io.Writer
	passed int
	failed []string
	// skipped holds the names of tests by their reason.
	skipped map[string][]string
	// running holds the output of the tests that have no verdict yet, by package and test.
	running map[string]map[string][]string
}

func newSummary(out io.Writer) *summary {
	return &summary{out: out, skipped: map[string][]string{}, running: map[string]map[string][]string{}}
}

func (s *summary) read(events io.Reader) error {
	lines := bufio.NewScanner(events)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		var e event
		switch {
		case json.Unmarshal(lines.Bytes(), &e) != nil:
			fmt.Fprintln(s.out, lines.Text())
		case e.Action == "build-output":
			fmt.Fprint(s.out, e.Output)
		case e.Package != "":
			s.take(e)
		}
	}
	return lines.Err()
}

func (s *summary) take(e event) {
	if s.running[e.Package] == nil {
		s.running[e.Package] = map[string][]string{}
	}
	tests := s.running[e.Package]
	switch {
	case e.Action == "run":
		tests[e.Test] = nil
	case e.Action == "output" && !strings.HasPrefix(e.Output, "=== "):
		tests[e.Test] = append(tests[e.Test], e.Output)
	case e.Action != "pass" && e.Action != "fail" && e.Action != "skip":
	case e.Test == "":
		s.endPackage(e)
	default:
		s.endTest(e)
	}
}

func (s *summary) endTest(e event) {
	name, output := strings.TrimSpace(e.Package+" "+e.Test), s.running[e.Package][e.Test]
	delete(s.running[e.Package], e.Test)
	switch e.Action {
	case "pass":
		s.passed++
	case "skip":
		s.skipped[skipReason(output)] = append(s.skipped[skipReason(output)], name)
	default:
		s.failed = append(s.failed, name)
		fmt.Fprintf(s.out, "=== %s\n%s", name, strings.Join(output, ""))
	}
}

func (s *summary) endPackage(e event) {
	tests := s.running[e.Package]
	switch e.Action {
	case "pass":
		fmt.Fprintf(s.out, "ok  \t%s\t%.1fs\n", e.Package, e.Elapsed)
	case "fail":
		own := strings.Join(tests[""], "")
		delete(tests, "")
		// A panic or a timeout leaves tests without a verdict.
		for _, test := range slices.Sorted(maps.Keys(tests)) {
			s.endTest(event{Action: "fail", Package: e.Package, Test: test})
		}
		fmt.Fprint(s.out, own)
		if !slices.ContainsFunc(s.failed, func(name string) bool { return strings.HasPrefix(name, e.Package+" ") }) {
			s.failed = append(s.failed, e.Package)
		}
	}
	delete(s.running, e.Package)
}

var logged = regexp.MustCompile(`^\s+\S+\.go:\d+: (.*)`)

// skipReason is the last thing that a test logged.
func skipReason(output []string) string {
	for _, line := range slices.Backward(output) {
		if match := logged.FindStringSubmatch(line); match != nil {
			return match[1]
		}
	}
	return "no reason given"
}

// finish prints the totals, and reports whether all is well. broken says that `go test` itself failed.
func (s *summary) finish(broken bool) bool {
	if broken && len(s.failed) == 0 {
		s.failed = append(s.failed, "go test")
	}
	skipped := 0
	for _, reason := range slices.Sorted(maps.Keys(s.skipped)) {
		skipped += len(s.skipped[reason])
		s.list("Skipped ("+reason+")", s.skipped[reason])
	}
	if len(s.failed) > 0 {
		s.list("Failed", s.failed)
	}
	fmt.Fprintf(s.out, "\n%d passed, %d failed, %d skipped\n", s.passed, len(s.failed), skipped)
	return len(s.failed) == 0
}

func (s *summary) list(title string, names []string) {
	slices.Sort(names)
	fmt.Fprintf(s.out, "\n%s:\n  %s\n", title, strings.Join(names, "\n  "))
}
