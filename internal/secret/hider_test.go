package secret

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"

	"tutti/internal/stack"
)

const awkward = `Zq7k/"p@ss w<&>rd's\é😀%+Xv9`

// bothHiders knows a value, and has only the fingerprints of it that were stored.
func bothHiders(t *testing.T, value string, test func(t *testing.T, h *Hider)) {
	stored, _ := json.Marshal(NewFingerprints(Values{value}, nil))
	var remembered []Fingerprint
	if err := json.Unmarshal(stored, &remembered); err != nil || strings.Contains(string(stored), value[:6]) {
		t.Fatalf("%v: %s", err, stored)
	}
	if again := NewFingerprints(Values{value}, remembered); again != nil {
		t.Errorf("it is remembered twice: %v", again)
	}
	t.Run("known", func(t *testing.T) { test(t, NewHider([]string{value})) })
	t.Run("remembered", func(t *testing.T) { test(t, NewHider(nil, remembered...)) })
}

func inJSON(s string) string {
	data, _ := json.Marshal(s)
	return string(data[1 : len(data)-1])
}

func writings(value string) map[string]string {
	var ascii, lower strings.Builder
	for _, unit := range utf16.Encode([]rune(value)) {
		fmt.Fprintf(&ascii, `\u%04X`, unit)
	}
	for _, b := range []byte(value) {
		fmt.Fprintf(&lower, "%%%02x", b)
	}
	return map[string]string{
		"plain": value, "JSON": inJSON(value), "JSON twice": inJSON(inJSON(value)), "PHP": strings.ReplaceAll(inJSON(value), "/", `\/`), "ASCII": ascii.String(),
		"Go": strings.Trim(strconv.QuoteToASCII(value), `"`), "query": url.QueryEscape(value), "path": url.PathEscape(value), "every byte": lower.String(),
		"JSON in a query": url.PathEscape(inJSON(value)), "HTML": html.EscapeString(value), "shell": strings.ReplaceAll(value, "'", `'\''`),
		"colours": value[:2] + "\x1b[1;31m" + value[2:],
	}
}

func TestASecretIsHiddenHoweverItIsWritten(t *testing.T) {
	bothHiders(t, awkward, func(t *testing.T, h *Hider) {
		for name, written := range writings(awkward) {
			if got := h.Hide(`50% \n "` + written + `" &amp; on`); got != `50% \n "(hidden)" &amp; on` {
				t.Errorf("%s: %s", name, got)
			}
			if got := h.Changes([]stack.Change{{To: "x" + written}, {To: "open"}}); got[0].To != stack.Hidden || got[1].To != "open" {
				t.Errorf("%s: %v", name, got)
			}
		}
		for _, user := range []string{"me:", "you:", "them:"} {
			if got := h.Hide(base64.StdEncoding.EncodeToString([]byte(user + awkward))); len(got) > len("dGhlbTp(hidden)Q==") {
				t.Errorf("after %s: %s", user, got)
			}
		}
		if got := h.Hide("cut at " + awkward[:9] + "… there"); got != "cut at (hidden)… there" {
			t.Error(got)
		}
		if got := h.Hide(strings.Repeat(".", Longest) + awkward[:9]); !strings.HasSuffix(got, ".(hidden)") {
			t.Error(got)
		}
	})
	bothHiders(t, "p%40ss%2Fword", func(t *testing.T, h *Hider) {
		if got := h.Hide("denied: p@ss/word"); got != "denied: (hidden)" {
			t.Error(got)
		}
	})
	if got := NewHider([]string{"abcdef", "defghi", "a\nb\nc"}).Hide("abcdefghi a\nb\nc"); got != "(hidden) (hidden)" {
		t.Errorf("values that overlap, and one of short lines: %q", got)
	}
}

func TestASecretIsHiddenWhereverItsLineIsCut(t *testing.T) {
	bothHiders(t, awkward, func(t *testing.T, h *Hider) {
		for _, name := range []string{"plain", "JSON", "query", "HTML"} {
			line := "a " + writings(awkward)[name] + " b\n"
			for cut := range len(line) {
				var s Stream
				got := s.Hide(h, line[:cut]) + s.Hide(h, line[cut:])
				if shown := strings.ReplaceAll(got, stack.Hidden, ""); len(shown) > len("a Zq7 b\n") || !strings.HasSuffix(shown, " b\n") {
					t.Errorf("%s, cut at %d: %q", name, cut, got)
				}
				if got := s.Hide(h, "a prompt: "); got != "a prompt: " {
					t.Errorf("the next line: %q", got)
				}
			}
		}
	})
}
