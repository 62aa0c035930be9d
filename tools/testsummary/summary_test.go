package main

import (
	"os"
	"strings"
	"testing"
)

func TestSummaryOfRealRuns(t *testing.T) {
	for _, test := range []struct{ name, code, shows, totals string }{
		{"pass", `func TestA(t *testing.T) { t.Log("quiet") }`, "ok", "1 passed, 0 failed, 0 skipped"},
		{"skip", `func TestA(t *testing.T) { t.Skip("needs a harp") }`, "Skipped (needs a harp):\n  sample TestA", "0 passed, 0 failed, 1 skipped"},
		{"failure", `func TestA(t *testing.T) { t.Error("flat") }`, "flat", "0 passed, 1 failed, 0 skipped"},
		{"panic", `func TestA(t *testing.T) { go panic("snapped"); select {} }`, "panic: snapped", "0 passed, 1 failed, 0 skipped"},
		{"panic before any test", `func TestMain(*testing.M) { panic("early") }`, "panic: early", "0 passed, 1 failed, 0 skipped"},
		{"build error", `func TestA(t *testing.T) { missing() }`, "undefined: missing", "0 passed, 1 failed, 0 skipped"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			for name, content := range map[string]string{"go.mod": "module sample", "a_test.go": "package a\nimport \"testing\"\n" + test.code} {
				if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			var out strings.Builder
			s := newSummary(&out)
			ok := s.finish(run(s, []string{"-vet=off", "."}) != nil)
			if got := out.String(); ok != strings.Contains(test.totals, " 0 failed") || !strings.Contains(got, test.shows) ||
				!strings.HasSuffix(got, "\n"+test.totals+"\n") || strings.Contains(got, "quiet") {
				t.Errorf("want %q and %q, got ok = %t and:\n%s", test.shows, test.totals, ok, got)
			}
		})
	}
}
