package resource

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tutti/internal/stack"
)

// play runs a declared provider that prints some output, cut into pieces of a size.
func play(output string, size int) (Result, []string, error) {
	service := &stack.Service{Name: "queue", Provider: &stack.Provider{Type: "queue", Kind: stack.Declared, Options: `{"auth": {"user": "from-the-options"}}`}}
	call := Call{Action: Up, Service: service, Journal: NewJournal(service, nil, func(string) {})}
	result, err := call.Declared(context.Background(), func(_ context.Context, _ io.Reader, out, _ io.Writer) (int, error) {
		for piece := range slices.Chunk([]byte(output), size) {
			if _, err := out.Write(piece); err != nil {
				return 0, err
			}
		}
		return 0, nil
	})
	return result, call.Journal.Close(), err
}

func TestTheResultIsFoundAndItsSecretsAreNot(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		password := "pw" + rapid.StringMatching(`[A-Z0-9"\\ é]{8,20}`).Draw(t, "password") + "!"
		want := map[string]string{"password": password, "note": rapid.StringMatching(`[a-z\n{}:]*`).Draw(t, "note")}
		encoded, _ := json.Marshal(want)
		noise := rapid.SliceOfN(rapid.SampledFrom([]string{"", "set " + password, " tutti.result: {}", "as from-the-options", "\xff\x1b[2J", strings.Repeat("x", 5000)}), 0, 6)
		lines := slices.Concat(noise.Draw(t, "before"), []string{rapid.SampledFrom(ResultPrefixes).Draw(t, "prefix") + " " + string(encoded)}, noise.Draw(t, "after"))

		result, log, err := play(strings.Join(lines, rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "line end")), rapid.IntRange(1, 6000).Draw(t, "size"))
		if err != nil || !maps.Equal(result.Outputs, want) {
			t.Fatalf("got %q (%v), want %q", result.Outputs, err, want)
		}
		for _, leak := range []string{password, "from-the-options", "\x1b"} {
			if strings.Contains(strings.Join(log, "\n"), leak) {
				t.Fatalf("the log holds %q: %q", leak, log)
			}
		}
	})
}

func TestOutputsAsText(t *testing.T) {
	result, _, err := play(`tutti.result: {"n": 12345678901234567890, "on": true, "none": null, "list": [1, "a"]}`, 100)
	if want := map[string]string{"n": "12345678901234567890", "on": "true", "none": "", "list": `[1,"a"]`}; err != nil || !maps.Equal(result.Outputs, want) {
		t.Errorf("got %v (%v)", result.Outputs, err)
	}
	for output, want := range map[string]string{"[1]": "must be an object", "null": "must be an object", `{"a": "\u0000"}`: "holds a NUL", "{} {}": "not valid JSON"} {
		if _, _, err := play("tutti.result: "+output, 100); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", output, err, want)
		}
	}
}

func TestTenantsGetDistinctPlainNames(t *testing.T) {
	plain, seen := regexp.MustCompile(`^[a-z0-9_]{1,63}$`), map[string]bool{}
	for _, pair := range [][2]string{{"a-b", "c"}, {"a", "b-c"}, {"a", "B.c"}, {"pg", "x"}, {strings.Repeat("a", 200), "1"}, {strings.Repeat("a", 200), "2"}} {
		account := Owner(Postgres, "secret").Tenant(pair[0], pair[1])
		if seen[account.Password] || !plain.MatchString(account.User) || strings.HasPrefix(account.User, "pg_") || seen[account.User] {
			t.Fatalf("%v: got %+v", pair, account)
		}
		seen[account.User], seen[account.Password] = true, true
	}
}

func TestAResultThatIsNotJSONKeepsItsSecrets(t *testing.T) {
	_, log, err := play(`tutti.result: {"host": "example", "key": "bare-value", pwd: 987654`, 100)
	if shown := strings.Join(log, ""); err == nil || !strings.Contains(shown, "example") || strings.Contains(shown, "bare") || strings.Contains(shown, "987") {
		t.Errorf("the log is %q (%v)", log, err)
	}
	if nested := (&stack.Provider{Result: `{"properties":{"conn":{"properties":{"x":{"writeOnly":true}}}}}`}); !markedSecret(nested, "conn") || markedSecret(nested, "x") {
		t.Error("a mark on a part of an output should hide that output")
	}
}
