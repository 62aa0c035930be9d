package composefile

import (
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
)

// An app's input must stay text where a value is parsed once more: as references, or as a command line. There it is
// first put in a sealed form, which holds no sign that means anything.

const sealMark = "\x00"

func sealed(lookup lookupFunc) lookupFunc {
	return func(name string) (string, bool) {
		value, ok := lookup(name)
		if value != "" {
			value = sealMark + hex.EncodeToString([]byte(value)) + sealMark
		}
		return value, ok
	}
}

// unseal restores the sealed values of a text. Given a script, it quotes each as its place there needs.
func unseal(text string, sh *script) string {
	var out strings.Builder
	for i, piece := range strings.Split(text, sealMark) {
		if i%2 == 1 {
			value, _ := hex.DecodeString(piece) // a mark that the file wrote itself gives nothing
			piece = sh.quote(string(value))
		}
		sh.read(piece)
		out.WriteString(piece)
	}
	return out.String()
}

func (p path) isTemplate() bool {
	return len(p) == 5 && p[2] == extensionKey && p[3] == "environment"
}

// isCommand reports whether a path leads to a command, as opposed to a variable or a label of that name.
func (p path) isCommand() bool {
	named := func(keys ...string) func(any) bool {
		return func(step any) bool { return slices.Contains(keys, keyOf(step)) }
	}
	return len(p) > 2 && named("command", "entrypoint", "test")(p[len(p)-1]) &&
		!slices.ContainsFunc(p[2:], named("environment", "labels", "args", "annotations", "options", "inputs", "patches"))
}

const shellOptions = `(?:\s+(?:[-+]\w*[oO]\s+\w+|[-+][\w-]+))*`

// beforeScript matches the words after which the next is a script.
var beforeScript = regexp.MustCompile(`(?:^CMD-SHELL|(?:^|[\s/])(?:(?:a|ba|da|k|z)?sh` + shellOptions + `\s+-\w*c\w*` + shellOptions + `|su(?:\s+[\w./-]+)*\s+-\w*c))\s+$`)

// wordsOf spells a command in either of its forms as a line that more words can follow.
func wordsOf(command any) string {
	if line, ok := command.(string); ok {
		return line + " "
	}
	var line strings.Builder
	words, _ := command.([]any)
	for _, word := range words {
		text, _ := word.(string)
		line.WriteString(text + " ")
	}
	return line.String()
}

// isScript reports whether a word of a command, which follows an entrypoint, is run by a shell.
func isScript(entrypoint string, words []any, i int) bool {
	const farthest = 12
	return beforeScript.MatchString(lineEnd(entrypoint + wordsOf(words[max(0, i-farthest):i])))
}

// lineEnd keeps a long line from being searched over and over.
func lineEnd[Text string | []byte](line Text) Text { return line[max(0, len(line)-120):] }

// script follows the text for a shell far enough to know how a value must be quoted at its end.
type script struct {
	// open holds what has begun and not ended: quotes, ( and, for a comment, #.
	open    []byte
	escaped bool
	line    []byte
	// document is the line that ends the here-document under way, and expands says whether $ means anything in that.
	document string
	expands  bool
	// inner follows the script that the open quote holds for another shell.
	inner *script
}

var hereDocument = regexp.MustCompile(`(?:^|[^<])<<-?\s*(["'\\]?)([A-Za-z_]\w*)`)

func (s *script) within() byte {
	if len(s.open) == 0 {
		return 0
	}
	return s.open[len(s.open)-1]
}

func (s *script) read(text string) {
	for i := 0; s != nil && i < len(text); i++ {
		if s.document == "" {
			s.step(text[i])
		}
		if text[i] != '\n' {
			s.line = append(s.line, text[i])
			continue
		}
		if s.document != "" {
			if strings.TrimLeft(string(s.line), "\t") == s.document {
				s.document = ""
			}
		} else if match := hereDocument.FindSubmatch(s.line); match != nil && s.within() != '\'' && s.within() != '"' {
			s.document, s.expands = string(match[2]), len(match[1]) == 0
		}
		s.line = s.line[:0]
	}
}

func (s *script) step(c byte) {
	within, last := s.within(), byte(' ')
	if len(s.line) > 0 {
		last = s.line[len(s.line)-1]
	}
	switch quoted := within == '\'' || within == '"'; {
	case s.escaped:
		if s.escaped = false; quoted && !strings.ContainsRune("$`\"\\", rune(c)) {
			s.inner.read(`\`)
		}
		s.inner.read(string([]byte{c}))
	case quoted && c == within, within == '#' && c == '\n', within == '(' && c == ')', within == '`' && c == '`':
		if s.open = s.open[:len(s.open)-1]; len(s.open) == 0 && c != '\'' && c != '"' {
			s.inner = nil
		}
	case within == '#':
	case c == '\\' && within != '\'':
		s.escaped = true
	case within != '\'' && (c == '`' || c == '(' && (last == '$' || !quoted)), !quoted && c == '#' && (last == ' ' || last == '\t'):
		s.open = append(s.open, c)
	case quoted:
		s.inner.read(string([]byte{c}))
	case c == '\'' || c == '"':
		if s.open = append(s.open, c); beforeScript.Match(lineEnd(s.line)) {
			s.inner = &script{}
		}
	case c == ' ' || c == '\t' || c == '\n':
		s.inner = nil
	}
}

var (
	plainValue      = regexp.MustCompile(`^[\w@%+=:,./-]*$`)
	inDoubleQuotes  = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")
	inSingleQuotes  = strings.NewReplacer(`'`, `'\''`)
	inHereDocument  = strings.NewReplacer(`\`, `\\`, "$", `\$`, "`", "\\`")
	inBackquotes    = strings.NewReplacer(`\`, `\\`, "`", "\\`")
	withoutLineEnds = strings.NewReplacer("\n", " ")
)

// quote returns what to write for the shell to read a value as it is.
func (s *script) quote(value string) string {
	if s == nil || plainValue.MatchString(value) {
		return value
	}
	switch within := s.within(); {
	case s.document != "":
		// No quoting keeps a line of the value from ending the document, but a space after it does.
		if value = regexp.MustCompile(`(?m)^\t*`+s.document+`$`).ReplaceAllString(value, "$0 "); s.expands {
			value = inHereDocument.Replace(value)
		}
	case within == '#':
		value = withoutLineEnds.Replace(value)
	case within == '"':
		value = inDoubleQuotes.Replace(s.inner.quote(value))
	case within == '\'':
		value = inSingleQuotes.Replace(s.inner.quote(value))
	default:
		value = "'" + inSingleQuotes.Replace(value) + "'"
	}
	if slices.Contains(s.open, '`') {
		value = inBackquotes.Replace(value)
	}
	return value
}
