package composefile

import (
	"encoding/json"
	"maps"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"tutti/internal/stack"
)

var startsWithPlace = regexp.MustCompile(`^\(stdin\)(:\d+)?[: ]`)

// checkError fails unless the error is the user's to fix, says where, and cannot steer a terminal.
func checkError(t *testing.T, err error) {
	t.Helper()
	message := inputMessage(t, err)
	if !startsWithPlace.MatchString(message) {
		t.Fatalf("no place in %q", message)
	}
	if strings.ContainsFunc(message, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
		t.Fatalf("%q is not printable", message)
	}
}

// FuzzTopExtension tries the file's own x-tutti, and a reference to what it may define.
func FuzzTopExtension(f *testing.F) {
	for _, seed := range [][2]string{
		{"{uses: {pay: {stack: billing, service: api, wait: true}}}", "{{pay.url}}"},
		{"{providers: {mq: {command: [a], timeout: 1s, options: {type: object}, result: {properties: {url: {writeOnly: true}}}}}}", "{{db.url}}"},
		{"{targets: {prod: {type: kubernetes, namespace: a, registry: r.example/a}}}", "{{web.http.port}}"},
		{"{app: {title: a, inputs: {properties: {A: {enum: [1, b]}}}}}", "{{db.nothing}}"},
		{"{use: {}}", "{{"},
	} {
		f.Add(seed[0], seed[1])
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, written, value string) {
		if strings.ContainsAny(written, "\r\n\u0085\u2028\u2029") || strings.Contains(written, "path") || strings.Contains(written, "requires") {
			t.Skip("could name any file")
		}
		quoted, _ := json.Marshal(value)
		file := web + "    x-tutti: {endpoints: {http: {port: 80}}, environment: {A: " + string(quoted) + "}}\n" +
			"  db: {provider: {type: postgres}}\nx-tutti: " + written + "\n"
		s, err := loadStack(t, Options{Name: "shop", Dir: dir, Files: []string{"-"}, Stdin: strings.NewReader(file)}, Selection{})
		if err != nil {
			checkError(t, err)
			return
		}
		// The daemon must get just what was read, or it would plan another stack.
		var sent stack.Stack
		data, err := json.Marshal(s)
		must(t, err)
		must(t, json.Unmarshal(data, &sent))
		for name, service := range s.Services {
			equal(t, "the digest of "+name, sent.Services[name].Digest(), service.Digest())
		}
	})
}

func FuzzValues(f *testing.F) {
	for _, seed := range []string{
		"", "A=1\n# note\nexport B = 'two words' # note\nC=\"\"", "A: 007\nB: |\n  two\n  lines\nC: ~", `{"A": "\ud83d\ude00", "B": 1.50, "C": true}`,
		"A=\"open", "A=1\nA=2", "A: !secret", "- a", "a: &x {b: c}\n<<: *x", "A: 1\n---\nA: 2", "\xff\xfeA\x00=\x001\x00",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, written string) {
		values, err := ReadValues(t.Context(), "-", strings.NewReader(written))
		if err != nil {
			if message := inputMessage(t, err); !strings.Contains(message, "(stdin)") || strings.Contains(message, "\n") {
				t.Fatalf("%q should name the file, and quote no line of it", message)
			}
			return
		}
		encoded, _ := json.Marshal(values)
		if again, err := ReadValues(t.Context(), "-", strings.NewReader(string(encoded))); err != nil || !maps.Equal(again, values) {
			t.Fatalf("%q came back as %q (%v)", values, again, err)
		}
	})
}
