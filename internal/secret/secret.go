// Package secret recognises credentials in other programs' words, so that tutti can show the rest.
package secret

import (
	"regexp"
	"slices"
	"strings"

	"tutti/internal/stack"
)

const names = `passw(?:or)?d|passphrase|secret|token|credential|authorization|signature|(?:api|access|private|account|encryption|signing)[_.-]?key|connection[_.-]?string`

var (
	secretName = regexp.MustCompile(`(?i)` + names + `|(?:^|[^a-z])(?:pass|pwd|key|auth|dsn|sig|jwt|cookie)$`)
	placeName  = regexp.MustCompile(`(?i)_(?:file|path|dir|url)$`)
	plainWord  = regexp.MustCompile(`^(?:[A-Za-z][a-z]{0,8}|[0-9]{1,5})$`)
	setting    = regexp.MustCompile(`(?i)^(?:true|false|none|null|enabled|disabled|required|optional|[0-9]{1,5})$`)
	// A URL's password ends at its last @, since people do not always escape theirs.
	urlPassword = regexp.MustCompile(`(?i)([a-z][a-z0-9+.-]*://[^\s:/@]*:)([^\s/]+)@`)
	assignment  = regexp.MustCompile(`(?i)((?:` + names + `)\w*["']?\s*(?:[=:]|\sis\s)\s*(?:bearer |basic )?)("(?:[^"\\]|\\.)*"?|'[^']*'?|[^\s&]+)`)
)

// Named reports whether a variable, field or header of this name is likely to hold a credential.
func Named(key string) bool { return secretName.MatchString(key) }

// NamesPlace reports whether a variable of this name says where a credential is, and holds none.
func NamesPlace(key string) bool { return placeName.MatchString(key) }

// IsPlain is true of values such as postgres, true and 3600, which are likely to stand elsewhere by chance.
func IsPlain(value string) bool { return plainWord.MatchString(value) }

// IsSetting is true of the plain values that switch or size something, as under TOKEN_TTL or USE_AUTH.
func IsSetting(value string) bool { return setting.MatchString(value) }

// InText hides the passwords of URLs, and what is assigned to a name that credentials have.
func InText(s string) string { return assignment.ReplaceAllString(hideURLs(s), "${1}"+stack.Hidden) }

func hideURLs(s string) string { return blot(s, urlPasswordsIn(s)) }

func urlPasswordsIn(s string) (found []span) {
	if strings.Contains(s, "@") && strings.Contains(s, "://") {
		for _, match := range urlPassword.FindAllStringSubmatchIndex(s, -1) {
			found = append(found, span{match[4], match[5]})
		}
	}
	return found
}

// Values are credentials that are known by their value, wherever they turn up.
type Values []string

// With adds a value if its key names a credential, and otherwise the password of any URL in it.
func (v Values) With(key, value string) Values {
	for _, match := range urlPassword.FindAllStringSubmatch(value, -1) {
		v = v.Add(match[2])
	}
	if Named(key) {
		return v.Add(value)
	}
	return v
}

// WithAssigned adds what is assigned to a credential's name within a value, as in a connection string.
func (v Values) WithAssigned(value string) Values {
	if len(value) > Longest || !strings.Contains(value, "=") {
		return v
	}
	for part := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune(" ;&,?", r) }) {
		if key, assigned, _ := strings.Cut(part, "="); Named(key) && !NamesPlace(key) {
			v = v.Add(strings.Trim(assigned, `"'`))
		}
	}
	return v
}

// Longest is the size above which a value is taken for a file that no command quotes.
const Longest = 1 << 10

// WithVariables is With for a service's environment. A variable that says where a credential is holds none.
func (v Values) WithVariables(variables map[string]*string) Values {
	for name, value := range variables {
		if NamesPlace(name) {
			name = ""
		}
		if value != nil && len(*value) <= Longest {
			v = v.With(name, *value)
		}
	}
	return v
}

// Add adds values. One of several lines, such as a private key, is hidden line by line.
func (v Values) Add(values ...string) Values {
	for line := range strings.Lines(strings.Join(values, "\n")) {
		if line = strings.TrimSpace(line); len(line) >= stack.ShortestSecret && !slices.Contains(v, line) {
			v = append(slices.Clip(v), line)
		}
	}
	return v
}

// Hide hides the values in s, and whatever InText does.
func (v Values) Hide(s string) string { return InText(v.Hider().Hide(s)) }

// Hider prepares the values for many texts.
func (v Values) Hider() *Hider { return NewHider(v) }
