package catalog

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math/big"
	"strings"
	"time"
)

// generator returns an input's value: the earlier one for as long as that will do. It may add to the answers.
type generator func(earlier string, answers map[string]string) string

const (
	defaultLength = 32

	lowerCase    = "abcdefghijklmnopqrstuvwxyz"
	digits       = "0123456789"
	hexDigits    = digits + "abcdef"
	alphanumeric = lowerCase + "ABCDEFGHIJKLMNOPQRSTUVWXYZ" + digits
	// symbols mean nothing in a URL's password, a shell's word or a quoted string.
	symbols = "-_.,+="
)

// randomText draws until it has each kind of character that the alphabet has, as the rules for passwords ask.
func randomText(alphabet string, length int) generator {
	kinds := []string{lowerCase, strings.ToUpper(lowerCase), digits, symbols}
	draw := func() string {
		drawn := make([]byte, length)
		for i := range drawn {
			n, _ := rand.Int(rand.Reader, big.NewInt(int64(len(alphabet)))) // the system's source never fails
			drawn[i] = alphabet[n.Int64()]
		}
		for _, kind := range kinds {
			if length > 2*len(kinds) && strings.ContainsAny(alphabet, kind) && !strings.ContainsAny(string(drawn), kind) {
				return ""
			}
		}
		if drawn[0] == '-' { // which would pass for a flag
			return ""
		}
		return string(drawn)
	}
	return func(value string, _ map[string]string) string {
		for value == "" {
			value = draw()
		}
		return value
	}
}

func randomBase64(size int) generator {
	return func(earlier string, _ map[string]string) string {
		raw := make([]byte, size)
		_, _ = rand.Read(raw) // it never fails
		return cmp.Or(earlier, base64.StdEncoding.EncodeToString(raw))
	}
}

// signingKey is the input that Supabase's tokens are signed with.
const signingKey = "SERVICE_PASSWORD_JWT"

// supabaseToken makes a JSON Web Token for a role, and another when the key has changed.
func supabaseToken(role string) generator {
	encode := base64.RawURLEncoding.EncodeToString
	return func(earlier string, answers map[string]string) string {
		answers[signingKey] = randomText(alphanumeric, defaultLength)(answers[signingKey], nil)
		signed := func(content string) string {
			mac := hmac.New(sha256.New, []byte(answers[signingKey]))
			mac.Write([]byte(content))
			return content + "." + encode(mac.Sum(nil))
		}
		if dot := strings.LastIndex(earlier, "."); dot > 0 && signed(earlier[:dot]) == earlier {
			return earlier
		}
		now := time.Now().Truncate(time.Minute)
		claims := fmt.Appendf(nil, `{"iss":"supabase","iat":%d,"exp":%d,"role":%q}`, now.Unix(), now.AddDate(100, 0, 0).Unix(), role)
		return signed(encode([]byte(`{"typ":"JWT","alg":"HS256"}`)) + "." + encode(claims))
	}
}
