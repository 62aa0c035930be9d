package composefile

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

var errNotUTF8 = errors.New("this line is not UTF-8 text; save the file as UTF-8")

// isText is false for Latin-1, and for UTF-16 or UTF-32 that was read as UTF-8.
func isText(s string) bool { return utf8.ValidString(s) && !strings.ContainsRune(s, 0) }

// screen looks at the text before the parser does. The parser reports a bad character with only a byte offset,
// and takes hundreds of bytes for each value before any can be counted.
func (s *source) screen() error {
	number, values := 0, size{}
	for line := range strings.Lines(s.text) {
		number++
		if !isText(line) {
			return s.errorf(number, "%v", errNotUTF8)
		}
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			values.nodes += strings.Count(line, ",") + strings.Count(line, "- ") + 2*strings.Count(line, ": ")
		}
		if err := values.check(); err != nil {
			return s.errorf(number, "%v", err)
		}
		for _, c := range line {
			if unicode.IsControl(c) && !unicode.IsSpace(c) || c == '\v' || c == '\f' || c == 0xfffe || c == 0xffff {
				return s.errorf(number, "YAML does not allow the character %U; remove it", c)
			}
		}
	}
	return nil
}

// The YAML library keeps its error types to itself, so its text is all there is.
var yamlError = regexp.MustCompile(`(?s)^yaml: (?:(while .*?) at line (\d+)(?:, column \d+)?: )?(?:line (\d+)(?:, column \d+)?: )?(.*)$`)

// syntaxHints maps the start of the parser's complaint to a hint.
var syntaxHints = []struct{ problem, hint string }{
	{"mapping values are not allowed", "check the indentation and the colon of the line before, or quote a value that holds \": \""},
	{"could not find expected ':'", "write `key: value`, with a space after the colon"},
	{"did not find expected key", "line it up with the keys beside it, or quote the whole value"},
	{"did not find expected '-'", "line it up with the items beside it, or quote the whole value"},
	{"did not find expected ',' or", "close the bracket, or quote the value that holds a special character"},
	{"found unexpected end of stream", "close the quote"},
	{"found unexpected document indicator", "close the quote"},
	{"found unknown escape character", "use single quotes, or double the backslash"},
	{"found character that cannot start any token", "quote the value"},
	{"did not find expected alphabetic or numeric", "quote a value that starts with * or &"},
	{"unknown anchor", "define it with & before this line, or quote the value"},
}

func (s *source) syntaxError(err error) error {
	match := yamlError.FindStringSubmatch(strings.ReplaceAll(err.Error(), "<unknown position>", "line 0"))
	if match == nil {
		return s.errorf(1, "not valid YAML: %v", err)
	}
	context, problem := match[1], match[4]
	opened, _ := strconv.Atoi(match[2])
	line, _ := strconv.Atoi(match[3])
	// These are noticed late: the error is where the key, quote or bracket began.
	if match[3] == "" || strings.Contains(context, "simple key") || strings.Contains(context, "flow") || strings.HasPrefix(problem, "found unexpected") {
		line = opened
	}
	if fmt.Sprintf("%T", err) == "libyaml.ParserError" {
		line++ // the parser counts from 0, the scanner from 1
	}
	if before := s.line(line - 1); strings.Contains(before, ":\u00a0") {
		line-- // that line was read as text, which went on into this one
	}
	line = min(max(line, 1), strings.Count(strings.TrimRight(s.text, "\n"), "\n")+1)

	source := s.line(line)
	switch indent := source[:len(source)-len(strings.TrimLeft(source, " \t"))]; {
	case strings.Contains(indent, "\t"):
		return s.errorf(line, "this line is indented with a tab, which YAML does not allow; use spaces")
	case strings.Contains(source, "\u00a0"):
		return s.errorf(line, "this line has a no-break space, as web pages have; use a plain one")
	case strings.HasPrefix(source, "```"):
		return s.errorf(line, "this is a Markdown fence, not YAML; remove it")
	case strings.HasPrefix(problem, "exceeded max depth"):
		return s.errorf(line, "this is nested more than %d deep; flatten it", MaxDepth)
	}
	for _, known := range syntaxHints {
		if strings.HasPrefix(problem, known.problem) {
			return s.errorf(line, "not valid YAML: %s; %s", problem, known.hint)
		}
	}
	return s.errorf(line, "not valid YAML: %s; check the indentation and the quotes", problem)
}
