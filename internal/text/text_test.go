package text

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestWording(t *testing.T) {
	known := []string{"ready", "endpoints", "process"}
	for _, test := range [][2]string{
		{Printable("\x1b[1;31mred\x1b[0m\r\n"), "red"},
		{Printable("a\x1b[2Jb\x00\xff\tc\u202e\u009b"), `a\x1b[2Jb\x00\xff c\u202e\u009b`},
		{Printable(strings.Repeat("é", maxLine)), strings.Repeat("é", maxLine)},
		{Printable(strings.Repeat("é", maxLine+1)), strings.Repeat("é", maxLine) + "…"},
		{OneLine(" a\n\tb\n"), "a b"},
		{Count(1, "service") + ", " + Count(0, "job"), "1 service, 0 jobs"},
		{List(strings.Split("abcdefghij", "")), "a, b, c, d, e, f, g, h and 2 more"},
		{Duration(1249 * time.Millisecond), "1.2s"},
		{Duration(90400 * time.Millisecond), "1m30s"},
		{Suggest("raedy", known), `; did you mean "ready"?`},
		{Suggest("ENDPOINT", known), `; did you mean "endpoints"?`},
		{Suggest("volumes", known), "; the choices are endpoints, process, ready"},
		{Suggest("ready", nil), ""},
	} {
		if test[0] != test[1] {
			t.Errorf("got %q, want %q", test[0], test[1])
		}
	}
}

func TestPrintableCannotSteerATerminal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		piece := string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")) + rapid.String().Draw(t, "text")
		got := Printable(strings.Repeat(piece, rapid.IntRange(1, 300).Draw(t, "times")))
		if !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) || utf8.RuneCountInString(got) > len(`\u0000`)*maxLine+1 {
			t.Fatalf("got %q", got)
		}
	})
}

func TestDistanceCountsOneEditAsOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		word := rapid.StringMatching("[a-c]{0,4}")
		before, after := word.Draw(t, "before"), word.Draw(t, "after")
		a, b := before+"xy"+after, before+rapid.SampledFrom([]string{"x", "xyz", "zy", "yx"}).Draw(t, "edit")+after
		if got := [3]int{distance(a, a), distance(a, b), distance(b, a)}; got != [3]int{0, 1, 1} {
			t.Fatalf("%q and %q: got %v", a, b, got)
		}
	})
}

func TestTranscriptPassesAllLinesOnAndKeepsTheLast(t *testing.T) {
	passed := 0
	transcript := NewTranscript(func(string) { passed++ })
	for i := range 20 {
		fmt.Fprintln(transcript, i)
	}
	for _, chunk := range []string{"aga", "in\n\n \nagain\n", strings.Repeat("x", 1<<20), "\nno end"} {
		fmt.Fprint(transcript, chunk)
	}
	want := append(strings.Fields("11 12 13 14 15 16 17 18 19 again"), strings.Repeat("x", maxLine)+"…", "no end")
	if got := transcript.Lines(); !slices.Equal(got, want) || passed != 24 {
		t.Errorf("passed on %d and kept %q", passed, got)
	}
}
