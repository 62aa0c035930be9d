package gateway

import (
	"encoding/json"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"tutti/internal/stack"
)

const (
	// mostLayers is how far the mask looks into encodings within encodings. What lies deeper is hidden unread.
	mostLayers  = 6
	longestName = 128
	whitespace  = " \t\r\n"
)

// pairs hides the value of each name=value and "name": value whose name is that of a credential. It is no parser,
// so that it serves queries, forms, JSON and events alike, whole or cut short. JSON that was valid stays so.
func (m *masker) pairs(s string, depth int) string {
	var out strings.Builder
	copied := 0
	for i := 0; i < len(s); {
		start, end, shown := i, i, ""
		switch s[i] {
		case '"':
			end, shown = m.jsonString(s, i, depth)
		case ':', '=':
			start, end, shown = m.pairValue(s, i, depth)
		}
		if shown != "" {
			out.WriteString(s[copied:start] + shown)
			copied = end
		}
		i = max(end, i+1)
	}
	if copied == 0 {
		return s
	}
	return out.String() + s[copied:]
}

// within masks a decoded value, and reports whether that changed it.
func (m *masker) within(decoded string, depth int) (string, bool) {
	if depth == mostLayers {
		return stack.Hidden, true
	}
	masked := m.text(decoded, depth+1)
	return masked, masked != decoded
}

// jsonString looks into the string that opens at s[at], if it stands where JSON has strings. It returns where to
// go on, and what to show in its place if that differs.
func (m *masker) jsonString(s string, at, depth int) (end int, shown string) {
	if before := strings.TrimRight(s[:at], whitespace); before != "" && !strings.ContainsAny(before[len(before)-1:], "{[,:") {
		return at, ""
	}
	end, closed := quotedEnd(s, at)
	content := s[at+1 : end]
	if closed {
		content = content[:len(content)-1]
	}
	if after := strings.TrimLeft(s[end:], whitespace); strings.Contains(content, "\n") || after != "" && !strings.ContainsAny(after[:1], ",:]}") {
		return at, ""
	}
	masked, changed := m.within(unescapeJSON(content), depth)
	if !changed {
		return end, ""
	}
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(masked) // a string always encodes
	if shown = strings.TrimSuffix(quoted.String(), "\n"); !closed {
		shown = shown[:len(shown)-1]
	}
	return end, shown
}

// pairValue looks at the value after the separator at s[at]. It returns its bounds and what to show in its place,
// if that differs.
func (m *masker) pairValue(s string, at, depth int) (start, end int, shown string) {
	name, quoted := nameBefore(s[:at])
	rest, assigned := s[at+1:], s[at] == '='
	// Other colons are those of URLs and times.
	if name == "" || !quoted && !assigned && strings.IndexAny(rest[:min(1, len(rest))], ` "'`) != 0 {
		return at, at, ""
	}
	// In a query or a form, "code" is OAuth's. In JSON it is nearly always an error's.
	if m.isSecret(name) || assigned && name == "code" || quoted && strings.EqualFold(name, "value") && m.isLabelledSecret(s[:at]) {
		// In a string that could not be decoded, nothing tells where the value ends.
		if strings.HasSuffix(strings.TrimRight(s[:at], whitespace), `\"`) {
			return at + 1, at + 1 + indexOrEnd(rest, "\r\n"), stack.Hidden
		}
		blank, stops := " \t", "\r\n"
		if quoted {
			blank, stops = whitespace, ",]}"+whitespace
		} else if assigned {
			stops += "&"
		}
		start = len(s) - len(strings.TrimLeft(strings.TrimPrefix(rest, ">"), blank))
		end, shown = hideValue(s, start, stops, quoted)
		return start, end, shown
	}
	// A value with a bare = in it is looked into at that.
	if value := rest[:indexOrEnd(rest, `&="`+whitespace)]; assigned && strings.Contains(value, "%") {
		if masked, changed := m.within(unescapePercent(value), depth); changed {
			if strings.HasPrefix(rest[len(value):], "=") {
				value = rest[:indexOrEnd(rest, `&"`+whitespace)]
			}
			return at + 1, at + 1 + len(value), strings.ReplaceAll(url.QueryEscape(masked), url.QueryEscape(stack.Hidden), stack.Hidden)
		}
	}
	return at, at, ""
}

var label = regexp.MustCompile(`(?i)"(?:name|key|field)"\s*:\s*"([^"]*)"[^{}]*$`)

// isLabelledSecret reports whether s ends within an object that has named a credential, as in {"name": "password", "value".
func (m *masker) isLabelledSecret(s string) bool {
	match := label.FindStringSubmatch(s[max(0, len(s)-2*longestName):])
	return match != nil && m.isSecret(match[1])
}

// hideValue returns the end of the value that begins at s[start], and its stand-in. A bare one ends at one of stops.
func hideValue(s string, start int, stops string, inJSON bool) (end int, shown string) {
	if start == len(s) {
		return start, ""
	}
	end, shown = start, stack.Hidden
	switch s[start] {
	case '"', '\'':
		end, _ = quotedEnd(s, start)
		shown, stops = s[start:start+1]+shown+s[start:start+1], stops+" >"
	case '{', '[':
		end = bracketedEnd(s, start)
	}
	if end += indexOrEnd(s[end:], stops); end == start {
		return end, ""
	}
	if inJSON && shown == stack.Hidden {
		shown = `"` + shown + `"`
	}
	return end, shown
}

// nameBefore returns the decoded name that s ends in.
func nameBefore(s string) (name string, quoted bool) {
	s = strings.TrimRight(s, whitespace)
	s = s[max(0, len(s)-longestName):]
	if last := len(s) - 1; last > 0 && (s[last] == '"' || s[last] == '\'') {
		return unescapeJSON(s[strings.LastIndexByte(s[:last], s[last])+1 : last]), true
	}
	start := len(s)
	for start > 0 && isNameByte(s[start-1]) {
		start--
	}
	return unescapePercent(s[start:]), false
}

func isNameByte(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte("_-.[]%+", c) >= 0
}

func indexOrEnd(s, chars string) int {
	if i := strings.IndexAny(s, chars); i >= 0 {
		return i
	}
	return len(s)
}

// quotedEnd returns the index after the quote that closes the one at s[start].
func quotedEnd(s string, start int) (end int, closed bool) {
	for i := start + 1; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case s[start]:
			return i + 1, true
		}
	}
	return len(s), false
}

// bracketedEnd returns the index after the bracket that closes the one at s[start].
func bracketedEnd(s string, start int) int {
	for i, open := start, 0; i < len(s); {
		switch s[i] {
		case '"', '\'':
			i, _ = quotedEnd(s, i)
			continue
		case '{', '[':
			open++
		case '}', ']':
			open--
		}
		if i++; open == 0 {
			return i
		}
	}
	return len(s)
}

// unescapeJSON decodes the content of a string, even one that is cut inside an escape.
func unescapeJSON(s string) string {
	if !strings.Contains(s, `\`) {
		return s
	}
	for lost := range min(len(s), len(`\u0000`)) {
		var decoded string
		if json.Unmarshal([]byte(`"`+s[:len(s)-lost]+`"`), &decoded) == nil {
			return decoded
		}
	}
	return strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\/`, "/").Replace(s)
}

// unescapePercent decodes what it can, where url.QueryUnescape gives up at the first error.
func unescapePercent(s string) string {
	if !strings.ContainsAny(s, "%+") {
		return s
	}
	decoded := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c == '+' {
			c = ' '
		} else if c == '%' && i+2 < len(s) {
			if n, err := strconv.ParseUint(s[i+1:i+3], 16, 8); err == nil {
				c, i = byte(n), i+2
			}
		}
		decoded = append(decoded, c)
	}
	return string(decoded)
}
