package composefile

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestValuesAreTakenAsWritten(t *testing.T) {
	read := func(content string) (map[string]string, error) {
		return ReadValues(t.Context(), stdinPath, strings.NewReader(content))
	}
	want := map[string]string{"A": "1.10", "B": "no", "C": "a$b #c", "D": "", "E": "007"}
	for _, content := range []string{
		"# answers\nA: 1.10\nB: no\nC: 'a$b #c'\nD:\nE: 007",
		`{"A": 1.10, "B": "no", "C": "a$b #c", "D": null, "E": "\u003007"}`,
		"\ufeff# answers\r\n\r\nA=1.10\r\nexport B = no # or yes\r\nC=\"a$b #c\"\r\nD=\r\nE='007'\r\n",
	} {
		got, err := read(content)
		must(t, err)
		equal(t, content, got, want)
	}
	for content, want := range map[string]string{
		"A: [hush]": ":1: A must be text", "- hush": ":1: write each answer", "A: 1\nA: hush": ":2:", "A=1\nA=hush": ":2: A is already set",
		"A=1\nB='hush": ":2: this is not NAME=value", "A: 'hush": ":1:", "A: !hush": "put it in quotes", "A: &hush": "put it in quotes", `{"A": ["hush"]}`: ":1: A must be text",
	} {
		_, err := read(content)
		if message := inputMessage(t, err); !strings.Contains(message, want) || strings.Contains(message, "hush") {
			t.Errorf("%q: got %q, want %q and no value", content, message, want)
		}
	}
	emoji, err := read(`{"A": "\ud83c\udfb5"}`)
	must(t, err)
	equal(t, "a surrogate pair", emoji["A"], "🎵")
	rapid.Check(t, func(rt *rapid.T) {
		values := rapid.MapOfN(rapid.StringMatching(`[A-Z_]{1,4}`), rapid.StringMatching(`[ -&(-~é]{0,12}`), 1, 4).Draw(rt, "values")
		asJSON, _ := json.Marshal(values)
		assigned := ""
		for name, value := range values {
			assigned += name + "='" + value + "'\n"
		}
		for _, content := range []string{string(asJSON), assigned} {
			got, err := read(content)
			must(rt, err)
			equal(rt, content, got, values)
		}
	})
}
