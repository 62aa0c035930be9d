package secret

import (
	"encoding/base64"
	"encoding/hex"
	"html"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"tutti/internal/stack"
	"tutti/internal/text"
)

// formsOf lists what programs make of values, where no escaping leads back to them.
func formsOf(values []string) (forms []string) {
	for _, value := range values {
		for _, line := range append(strings.Split(value, "\n"), value) {
			line = strings.TrimSpace(line)
			// A password is written encoded within a URL, and used decoded.
			inPath, _ := url.PathUnescape(line) // what is not encoded gives nothing
			inQuery, _ := url.QueryUnescape(line)
			forms = append(forms, line, inPath, inQuery, strings.ReplaceAll(line, " ", "+"), text.Escape(line))
		}
		forms = append(forms, inBase64(value)...)
	}
	slices.Sort(forms)
	return slices.DeleteFunc(slices.Compact(forms), func(form string) bool { return len(form) < stack.ShortestSecret })
}

// inBase64 gives the part that a value alone decides, at each of the three places where it can begin, as it does after
// the user in `Authorization: Basic`. That of a short value would turn up by chance.
func inBase64(value string) (forms []string) {
	const shortest = 8
	for before := 0; before < 3 && len(value) >= shortest; before++ {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, before), value...))
		forms = append(forms, encoded[(8*before+5)/6:8*(before+len(value))/6])
	}
	return forms
}

// escaping is one way of writing characters. Programs differ in which characters they escape, so a text is decoded,
// where a value could only be encoded in one program's way.
type escaping struct {
	mark byte
	// read is given a text that begins with mark, and returns what its first size bytes stand for. Size 0 is no escape.
	read func(s string) (meant string, size int)
}

var escapings = []escaping{{'\\', readBackslash}, {'%', readPercent}, {'&', readEntity}, {'\'', readShellQuote}, {'\x1b', readColour}}

// decode returns a text without its escapes, and the place that each byte, and the end, came from. Those are nil where
// there was no escape. It leaves out one that the end of an open text has cut.
func (e escaping) decode(s string, open bool) (decoded string, origins []int) {
	if strings.IndexByte(s, e.mark) < 0 {
		return "", nil
	}
	out, origins, escaped := make([]byte, 0, len(s)), make([]int, 0, len(s)+1), false
	for i := 0; i < len(s); {
		meant, size := s[i:i+1], 1
		if s[i] == e.mark {
			if m, n := e.read(s[i:]); n > 0 {
				meant, size, escaped = m, n, true
			} else if open && len(s)-i < len(`\u0000`) {
				meant, size, escaped = "", len(s)-i, true
			}
		}
		for range len(meant) {
			origins = append(origins, i)
		}
		out, i = append(out, meant...), i+size
	}
	if !escaped {
		return "", nil
	}
	return string(out), append(origins, len(s))
}

// readBackslash reads the escapes of JSON, Go, Python and the shell.
func readBackslash(s string) (string, int) {
	if len(s) >= 12 && s[1] == 'u' && s[6:8] == `\u` {
		high, _ := strconv.ParseUint(s[2:6], 16, 16) // 0 is no surrogate
		low, _ := strconv.ParseUint(s[8:12], 16, 16)
		if utf16.IsSurrogate(rune(high)) {
			return string(utf16.DecodeRune(rune(high), rune(low))), 12
		}
	}
	switch value, multibyte, rest, err := strconv.UnquoteChar(s, 0); {
	case err == nil && multibyte:
		return string(value), len(s) - len(rest)
	case err == nil:
		return string([]byte{byte(value)}), len(s) - len(rest)
	case len(s) > 1 && s[1] != 'u' && s[1] != 'x':
		return s[1:2], 2
	}
	return "", 0
}

func readPercent(s string) (string, int) {
	if value, err := hex.DecodeString(s[1:min(3, len(s))]); err == nil && len(value) == 1 {
		return string(value), 3
	}
	return "", 0
}

func readEntity(s string) (string, int) {
	const longest = len("&#x10ffff;")
	entity := s[:strings.IndexByte(s[:min(longest, len(s))], ';')+1]
	if meant := html.UnescapeString(entity); meant != entity {
		return meant, len(entity)
	}
	return "", 0
}

func readShellQuote(s string) (string, int) {
	for _, quote := range []string{`'\''`, `'"'"'`} {
		if strings.HasPrefix(s, quote) {
			return "'", len(quote)
		}
	}
	return "", 0
}

// readColour drops a colour, which parts a value on the disk but not on the page.
func readColour(s string) (string, int) {
	if rest, found := strings.CutPrefix(s, "\x1b["); found {
		if rest = strings.TrimLeft(rest, "0123456789;"); strings.HasPrefix(rest, "m") || strings.HasPrefix(rest, "K") {
			return "", len(s) - len(rest) + 1
		}
	}
	return "", 0
}
