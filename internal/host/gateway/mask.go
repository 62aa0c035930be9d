package gateway

import (
	"regexp"
	"slices"
	"strings"

	"tutti/internal/secret"
	"tutti/internal/stack"
)

var (
	// webSecretName adds the web's own names to those of secret.Named.
	webSecretName = regexp.MustCompile(`(?i)session|csrf|xsrf|assertion|saml|hmac|passcode|code_?verifier|card_?number|` +
		`(?:^|[^a-z])(?:sid|otp|totp|pin|pw|cvv|cvc|bearer|cookies|authentication|phpsessid)$`)
	// publicFields only sound as if they held credentials.
	publicFields = []string{"Access-Control-Allow-Credentials", "Idempotency-Key", "Sec-Websocket-Key"}

	authScheme = regexp.MustCompile(`(?i)^(?:basic|bearer|digest|negotiate|ntlm|token|dpop|aws4-hmac-sha256) `)
	cookiePair = regexp.MustCompile(`^( *[\w.-]+=)[^=]`)
)

// maskField hides the credentials in the value of a header or trailer.
func maskField(name, value string) string {
	switch {
	case value == "" || slices.Contains(publicFields, name):
		return value
	case name == "Cookie":
		cookies := strings.Split(value, ";")
		for i := range cookies {
			cookies[i] = maskCookie(cookies[i])
		}
		return strings.Join(cookies, ";")
	case name == "Set-Cookie":
		cookie, _, _ := strings.Cut(value, ";")
		return maskCookie(cookie) + maskValue(value[len(cookie):])
	case new(masker).isSecret(name):
		return authScheme.FindString(value) + stack.Hidden
	case name == "Sec-Websocket-Protocol" && (secret.Named(value) || strings.Contains(strings.ToLower(value), "bearer")):
		return stack.Hidden // a browser has no other field for a socket's token
	}
	return maskValue(value)
}

// maskCookie keeps the name, unless that could be a nameless value with its padding.
func maskCookie(cookie string) string {
	if match := cookiePair.FindStringSubmatch(cookie); match != nil {
		return match[1] + stack.Hidden
	}
	return stack.Hidden
}

// maskValue hides the credentials in a URL or any other short text.
func maskValue(s string) string { return new(masker).text(s, 0) }

// maskBody hides the credentials in a body that may stop anywhere. It goes by what it finds, since callers often
// name the wrong type: `curl -d` calls JSON a form.
func maskBody(body string) string {
	m := new(masker)
	if boundary, _, _ := strings.Cut(body, "\n"); strings.HasPrefix(boundary, "--") && partName.MatchString(body) {
		return m.multipart(body, "\n"+strings.TrimSpace(boundary))
	}
	return m.text(body, 0)
}

var (
	partName = regexp.MustCompile(`(?i)content-disposition:[^\n]*?;\s*name="?([^";\r\n]*)`)
	blankRow = regexp.MustCompile(`\n\r?\n`)
)

func (m *masker) multipart(body, boundary string) string {
	parts := strings.Split(body, boundary)
	for i, part := range parts {
		gap := blankRow.FindStringIndex(part)
		if gap == nil {
			parts[i] = m.text(part, 0)
			continue
		}
		head, content := part[:gap[1]], strings.TrimSuffix(part[gap[1]:], "\r")
		shown := stack.Hidden
		if name := partName.FindStringSubmatch(head); name == nil || !m.isSecret(name[1]) {
			shown = m.text(content, 0)
		}
		parts[i] = m.text(head, 0) + shown + part[len(head)+len(content):]
	}
	return strings.Join(parts, boundary)
}

// masker hides the credentials in one text. The zero value is ready to use.
type masker struct {
	// verdicts spares the patterns the names that a body repeats.
	verdicts map[string]bool
}

func (m *masker) isSecret(name string) bool {
	verdict, known := m.verdicts[name]
	if !known {
		if m.verdicts == nil {
			m.verdicts = map[string]bool{}
		}
		// The patterns go by how a name ends, which "user[pass]" and "otpKey" obscure.
		words := wordStart.ReplaceAllString(strings.TrimRight(name, "[]0123456789"), "${1}_${2}")
		verdict = secret.Named(name) || secret.Named(words) || webSecretName.MatchString(words)
		m.verdicts[name] = verdict
	}
	return verdict
}

var (
	wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])`)

	urlWithUser = regexp.MustCompile(`[a-zA-Z][a-zA-Z0-9+.-]*://[^\s"/]*@`)
	// A text that was cut may end before the @ that tells a password from a port.
	urlCutShort = regexp.MustCompile(`(://[^\s"/:@\[]*:)\d*[^\s"/@\d?#,;)>'][^\s"/@]*$`)
	webToken    = regexp.MustCompile(`\beyJ[\w-]{8,}(?:\.[\w.-]*|…?$)`)
	bearerToken = regexp.MustCompile(`\b([Bb]earer +)[\w.~+/-]{8,}=*`)
	privateKey  = regexp.MustCompile(`(-----BEGIN [A-Z ]*PRIVATE KEY-----)(?:[^"-]|-[^"-])*`)
	xmlElement  = regexp.MustCompile(`(?s)<([\w:.-]+)(?:\s[^<>]*[^<>/])?>(<!\[CDATA\[.*?(?:\]\]>|$)|[^<]*[^<\s][^<]*)`)
)

// text hides credentials by their names and by their shapes. depth counts the encodings that s was found inside.
func (m *masker) text(s string, depth int) string {
	if strings.HasPrefix(strings.TrimLeft(s, "\ufeff \t\r\n"), "<") {
		s = xmlElement.ReplaceAllStringFunc(s, func(element string) string {
			if match := xmlElement.FindStringSubmatch(element); m.isSecret(match[1]) {
				return element[:len(element)-len(match[2])] + stack.Hidden
			}
			return element
		})
	}
	if strings.Contains(s, "PRIVATE KEY") {
		s = privateKey.ReplaceAllString(s, "${1}"+stack.Hidden)
	}
	if strings.Contains(s, "://") {
		s = urlCutShort.ReplaceAllString(urlWithUser.ReplaceAllStringFunc(s, secret.InText), "${1}"+stack.Hidden)
	}
	s = m.pairs(s, depth)
	if strings.Contains(s, "eyJ") {
		s = webToken.ReplaceAllString(s, stack.Hidden)
	}
	if strings.Contains(s, "earer ") {
		s = bearerToken.ReplaceAllString(s, "${1}"+stack.Hidden)
	}
	return s
}
