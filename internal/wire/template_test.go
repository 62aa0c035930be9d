package wire

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tutti/internal/stack"
)

var names = []string{"api", "api.v2", "db"}

func TestParseGivesBackWhatWasWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want, written := stack.Template{}, ""
		for range rapid.IntRange(0, 5).Draw(t, "references") {
			if text := rapid.StringMatching(`(\{?[a-z }:/."$]){0,6}\{?`).Draw(t, "text"); text != "" {
				want, written = append(want, stack.Part{Text: text}), written+text
			}
			part := stack.Part{Name: rapid.SampledFrom(names).Draw(t, "name"), Path: rapid.SampledFrom([]string{"url", "http.port"}).Draw(t, "path")}
			space := rapid.SampledFrom([]string{"", " "}).Draw(t, "space")
			want, written = append(want, part), written+"{{"+space+part.Name+"."+part.Path+space+"}}"
		}
		if got, err := Parse(written, names); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%q gave %#v (%v), want %#v", written, got, err, want)
		}
	})
}

func TestParseLosesNothingOfWhatItAccepts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		written := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"{{", "}}", "{", "}", "api", ".", "url", "x", "\x00", "é"})).Draw(t, "pieces"), "")
		template, err := Parse(written, names)
		var again strings.Builder
		for _, part := range template {
			again.WriteString(part.String())
		}
		if err == nil && again.String() != written {
			t.Fatalf("%q became %q", written, again.String())
		}
	})
}
