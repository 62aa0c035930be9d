package resource

import (
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"tutti/internal/stack"
)

// checkShown fails unless an error names the provider, and nothing that is shown could steer a terminal.
func checkShown(t *testing.T, log []string, err error) {
	t.Helper()
	if len(log) > keptLines {
		t.Fatalf("%d lines are kept", len(log))
	}
	if err != nil {
		if log = append(log, err.Error()); !strings.HasPrefix(err.Error(), "its provider queue ") {
			t.Fatalf("%q does not name the provider", err)
		}
	}
	for _, line := range log {
		if !utf8.ValidString(line) || strings.ContainsFunc(line, unicode.IsControl) {
			t.Fatalf("%q is not printable", line)
		}
	}
}

// checkEnvironment fails unless each word could be put into an environment.
func checkEnvironment(t *testing.T, lists ...iter.Seq[string]) {
	t.Helper()
	for _, words := range lists {
		for word := range words {
			if strings.ContainsRune(word, 0) {
				t.Fatalf("%q can be in no variable", word)
			}
		}
	}
}

func FuzzDeclaredOutput(f *testing.F) {
	for _, seed := range []string{
		"", "working\ntutti.result: {\"url\": \"amqp://me:hush-hush@mq\", \"n\": 1e3, \"list\": [{\"key\": null}]}\r\ndone",
		"namespace.provision.result:{}", "tutti.result: {}\ntutti.result: {}", "tutti.result: [1]", `tutti.result: {"token": "abc`,
		"\x1b[31mred\x1b[2J\xff\ntutti.result: {\"\\u001b\": \"\\u0000\"}",
	} {
		f.Add(seed, uint8(7))
	}
	f.Fuzz(func(t *testing.T, output string, size uint8) {
		result, log, err := play(output, len(output)+1)
		checkShown(t, log, err)
		checkEnvironment(t, maps.Values(result.Outputs))
		if pieces, _, piecesErr := play(output, int(size)+1); !maps.Equal(pieces.Outputs, result.Outputs) || (err == nil) != (piecesErr == nil) {
			t.Fatalf("whole it gives %q (%v), and in pieces %q (%v)", result.Outputs, err, pieces.Outputs, piecesErr)
		}
		if err != nil {
			return
		}
		encoded, _ := json.Marshal(result.Outputs)
		if again, _, err := play("tutti.result: "+string(encoded), len(encoded)); err != nil || !maps.Equal(again.Outputs, result.Outputs) && utf8.ValidString(output) {
			t.Fatalf("%q came back as %q (%v)", result.Outputs, again.Outputs, err)
		}
	})
}

// playPlugin reads what a program of Compose's protocol has printed.
func playPlugin(output string) (Result, []string, error) {
	service := &stack.Service{Name: "queue", Provider: &stack.Provider{Type: "queue", Kind: stack.Plugin}}
	call := Call{Action: Up, Service: service, Journal: NewJournal(service, nil, func(string) {})}
	result, err := call.readMessages(strings.NewReader(output))
	return result, call.Journal.Close(), err
}

func FuzzPluginOutput(f *testing.F) {
	for _, seed := range []string{
		"", `{"type":"info","message":"a\nb\u001b[2J"} {"type":"setenv","message":"URL=a=b"}{"type":"rawsetenv","message":"TOKEN="}`,
		`{"type":"error","message":"no\u0007"}`, `{"type":"debug"} plain words`, `{"type":"setenv","message":"URL"}`, `{"type":1}`, `{"type":"other"}`,
		`{"type":"setenv","message":"URL=\u0000"}`, `{"type":"rawsetenv","message":"=x"}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, output string) {
		result, log, err := playPlugin(output)
		if checkShown(t, log, err); err != nil {
			return
		}
		checkEnvironment(t, maps.Keys(result.Outputs), maps.Values(result.Outputs), maps.Keys(result.Raw), maps.Values(result.Raw))
		if _, nameless := result.Raw[""]; nameless {
			t.Fatal("a variable has no name")
		}
		var messages strings.Builder
		for kind, variables := range map[string]map[string]string{"setenv": result.Outputs, "rawsetenv": result.Raw} {
			for _, key := range slices.Sorted(maps.Keys(variables)) {
				_ = json.NewEncoder(&messages).Encode(map[string]string{"type": kind, "message": key + "=" + variables[key]})
			}
		}
		if again, _, err := playPlugin(messages.String()); err != nil || !maps.Equal(again.Outputs, result.Outputs) || !maps.Equal(again.Raw, result.Raw) {
			t.Fatalf("%q came back as %q (%v)", result, again, err)
		}
	})
}
