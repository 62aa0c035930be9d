// Package text holds the small pieces of wording that tutti's messages share.
package text

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// maxLine is how many characters of someone else's line a message shows.
const maxLine = 300

var colour = regexp.MustCompile("\x1b\\[[0-9;]*m")

// Uncoloured drops the escape sequences that set colours.
func Uncoloured(s string) string { return colour.ReplaceAllString(s, "") }

// Printable makes someone else's output safe to show on one line. Colours are dropped; other control
// characters and bytes that are not text are spelled out; a long line is cut.
func Printable(s string) string {
	cut := len(s) > 8*maxLine
	s = strings.TrimRight(Uncoloured(s[:min(len(s), 8*maxLine)]), "\r\n")
	if start := fmt.Sprintf("%.*s", maxLine, s); start != s {
		s, cut = start, true
	}
	s = Escape(s)
	if cut {
		s += "…"
	}
	return s
}

// Escape spells out whatever in s could steer a terminal, line ends included.
func Escape(s string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == '\t':
			out.WriteByte(' ')
		case r == utf8.RuneError && size == 1, r < ' ', r == 0x7f:
			fmt.Fprintf(&out, `\x%02x`, s[0])
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
		s = s[size:]
	}
	return out.String()
}

// OneLine joins the lines of a program's output and makes them printable.
func OneLine(s string) string { return Printable(strings.Join(strings.Fields(s), " ")) }

// Count writes a number with its noun: "1 service", "2 services".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List joins names, naming at most eight.
func List(names []string) string {
	const most = 8
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// Duration rounds d to what a person reads at a glance.
func Duration(d time.Duration) string {
	if d < 10*time.Second {
		return fmt.Sprintf("%gs", float64(d.Round(100*time.Millisecond).Milliseconds())/1000)
	}
	return d.Round(time.Second).String()
}

// Numbers is List for numbers.
func Numbers(numbers []int) string {
	words := make([]string, len(numbers))
	for i, n := range numbers {
		words[i] = strconv.Itoa(n)
	}
	return List(words)
}
