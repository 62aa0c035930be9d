package gateway

import (
	"bytes"
	"encoding/json"
	"mime/multipart"
	"net/url"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"tutti/internal/stack"
)

func TestMaskField(t *testing.T) {
	for _, c := range [][3]string{
		{"Authorization", "Bearer abc", "Bearer (hidden)"},
		{"Authorization", "abc def", "(hidden)"},
		{"Proxy-Authorization", "Basic YTpi", "Basic (hidden)"},
		{"Cookie", "a=1; theme=dark;nameless;YWJj==", "a=(hidden); theme=(hidden);(hidden);(hidden)"},
		{"Set-Cookie", "id=abc; Path=/; HttpOnly", "id=(hidden); Path=/; HttpOnly"},
		{"X-Api-Key", "abc", "(hidden)"},
		{"Apikey", "abc", "(hidden)"},
		{"X-Auth", "abc", "(hidden)"},
		{"X-Session-Id", "abc", "(hidden)"},
		{"X-Hub-Signature-256", "abc", "(hidden)"},
		{"Sec-Websocket-Protocol", "access_token, abc", "(hidden)"},
		{"Sec-Websocket-Protocol", "graphql-ws", "graphql-ws"},
		{"Referer", "http://h/p?q=1&token=abc&r=2", "http://h/p?q=1&token=(hidden)&r=2"},
		{"Location", "https://me:abc@h/cb?code=abc&state=1#access_token=abc", "https://me:(hidden)@h/cb?code=(hidden)&state=1#access_token=(hidden)"},
		{"Location", "/in?next=%2Fp%3Fapi_key%3Dabc&x=%20", "/in?next=%2Fp%3Fapi_key%3D(hidden)&x=%20"},
		{"X-User", "eyJhbGciOiJIUzI1NiJ9.e30.abc", "(hidden)"},
		{"Origin", "http://auth:8080", "http://auth:8080"},
		{"Host", "auth:8080", "auth:8080"},
		{"Www-Authenticate", `Bearer realm="api"`, `Bearer realm="api"`},
		{"Access-Control-Allow-Credentials", "true", "true"},
		{"Content-Type", "text/plain; charset=utf-8", "text/plain; charset=utf-8"},
	} {
		if got := maskField(c[0], c[1]); got != c[2] {
			t.Errorf("%s: %s became %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

var maskedBodies = map[string]string{
	`[{"name":"pin","value":"abc"},{"value":1}]`:          `[{"name":"pin","value":"(hidden)"},{"value":1}]`,
	`{"user": "me", "password": "a\"b", "n": 1}`:          `{"user": "me", "password": "(hidden)", "n": 1}`,
	`{"pin":1234,"tokens":["a",{"b":"]"}],"code":7}`:      `{"pin":"(hidden)","tokens":"(hidden)","code":7}`,
	"{\"pass\\u0077ord\"\n:\n\"abc":                       "{\"pass\\u0077ord\"\n:\n\"(hidden)\"",
	`{"data":"{\"secret\":\"abc\",\"a\":1}"}`:             `{"data":"{\"secret\":\"(hidden)\",\"a\":1}"}`,
	`{"db":"postgres:\/\/me:abc@db\/x"}`:                  `{"db":"postgres://me:(hidden)@db/x"}`,
	`{"db":"postgres://me:abc`:                            `{"db":"postgres://me:(hidden)`,
	`{"query":"mutation { in(password: \"abc\") { id }"}`: `{"query":"mutation { in(password: \"(hidden)\" { id }"}`,
	`{'apiKey': 'abc', 'a': 1}`:                           `{'apiKey': '(hidden)', 'a': 1}`,
	"data: {\"token\":\"abc\"}\n\ndata: hello\n\n":        "data: {\"token\":\"(hidden)\"}\n\ndata: hello\n\n",
	"user=me&user%5Bpass%5D=a b&token=&x=1":               "user=me&user%5Bpass%5D=(hidden)&token=&x=1",
	"user: me\npassword: a b\nport: 1":                    "user: me\npassword: (hidden)\nport: 1",
	`<a key="abc"><Password>abc</Password><b>1</b></a>`:   `<a key="(hidden)"><Password>(hidden)</Password><b>1</b></a>`,
	"-----BEGIN RSA PRIVATE KEY-----\nabc\ndef":           "-----BEGIN RSA PRIVATE KEY-----(hidden)",
	"you sent Bearer abcdefghi, at 10:30":                 "you sent Bearer (hidden), at 10:30",
	"POST /v1/tokens:list to http://auth:80/a@b":          "POST /v1/tokens:list to http://auth:80/a@b",
	`got "{\"pass\": \"a b\"}" today`:                     `got "{\"pass\":(hidden)`,
}

func TestMaskBody(t *testing.T) {
	for body, want := range maskedBodies {
		if got := maskBody(body); got != want {
			t.Errorf("%s\nbecame %s\n  want %s", body, got, want)
		}
	}
}

// Every credential in the property tests has canaries at both ends and in the middle, and nothing else has any.
const canary = "Z"

var (
	secretNames = rapid.SampledFrom([]string{"password", "access_token", "apiKey", "client_secret", "user[pass]", "X-API-KEY", "sessionId"})
	plainNames  = rapid.SampledFrom([]string{"user", "items", "author", "next", "a b"})
	awkward     = rapid.StringOfN(rapid.RuneFrom([]rune("ab \"'\\{}[],:=&%+<>\n/é")), 0, 6, -1)
	credentials = rapid.Custom(func(t *rapid.T) string {
		return canary + awkward.Draw(t, "first") + canary + awkward.Draw(t, "second") + canary
	})
)

func drawJSON(t *rapid.T, depth int) any {
	switch kind := rapid.IntRange(0, min(5, 1+4*depth)).Draw(t, "kind"); kind {
	case 0:
		return awkward.Draw(t, "text")
	case 1:
		return map[string]any{secretNames.Draw(t, "secret"): credentials.Draw(t, "credential"), plainNames.Draw(t, "plain"): 1}
	case 2:
		return []any{drawJSON(t, depth-1), drawJSON(t, depth-1)}
	case 3:
		return map[string]any{
			secretNames.Draw(t, "secret"): []any{drawJSON(t, depth-1), credentials.Draw(t, "credential")},
			plainNames.Draw(t, "plain"):   drawJSON(t, depth-1),
		}
	case 4:
		return encodeJSON(t, drawJSON(t, depth-1))
	default:
		return "http://h/?" + drawForm(t, depth-1)
	}
}

func encodeJSON(t *rapid.T, value any) string {
	data, _ := json.Marshal(value)
	if rapid.Bool().Draw(t, "indented") {
		data, _ = json.MarshalIndent(value, "", "\t")
	}
	return string(data)
}

func drawForm(t *rapid.T, depth int) string {
	form := url.Values{secretNames.Draw(t, "secret"): {credentials.Draw(t, "credential")}}
	form.Add(plainNames.Draw(t, "plain"), encodeJSON(t, drawJSON(t, depth)))
	return form.Encode()
}

func drawMultipart(t *rapid.T) string {
	var body bytes.Buffer
	writer := multipart.NewWriter(&body)
	_ = writer.SetBoundary("boundary")
	_ = writer.WriteField(plainNames.Draw(t, "plain"), encodeJSON(t, drawJSON(t, 1)))
	_ = writer.WriteField(secretNames.Draw(t, "secret"), credentials.Draw(t, "credential")+"\r\n--\r\n\r\n"+canary)
	_ = writer.Close()
	return body.String()
}

func TestNoCutOfABodyShowsACredential(t *testing.T) {
	for name, draw := range map[string]func(*rapid.T) string{
		"JSON":      func(t *rapid.T) string { return encodeJSON(t, drawJSON(t, 3)) },
		"events":    func(t *rapid.T) string { return "event: a\ndata: " + encodeJSON(t, drawJSON(t, 2)) + "\n\n" },
		"form":      func(t *rapid.T) string { return drawForm(t, 2) },
		"multipart": drawMultipart,
	} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			body := draw(t)
			for _, cut := range append(rapid.SliceOfN(rapid.IntRange(0, len(body)), 8, 8).Draw(t, "cuts"), len(body)) {
				if masked := maskBody(body[:cut]); strings.Contains(masked, canary) {
					t.Fatalf("%s\nbecame\n%s", body[:cut], masked)
				}
			}
		}))
	}
}

func TestMaskedJSONStaysValidAndKeepsTheRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		body := encodeJSON(t, map[string]any{"a": drawJSON(t, 3), "z": "kept"})
		var masked struct{ Z string }
		if err := json.Unmarshal([]byte(maskBody(body)), &masked); err != nil || masked.Z != "kept" {
			t.Fatalf("%s\nbecame\n%s\n%v", body, maskBody(body), err)
		}
	})
}

func FuzzPresentedBodyIsHarmless(f *testing.F) {
	for body := range maskedBodies {
		f.Add([]byte(body))
	}
	f.Add([]byte("\x1b]0;title\a\r\u009b2J\u202e"))
	f.Add([]byte(`["\u001b[2J token=1"]`))
	f.Fuzz(func(t *testing.T, body []byte) {
		shown := message{body: body, size: int64(len(body))}.present(stack.TrafficQuery{Bodies: true}).Body
		steers := func(r rune) bool {
			return r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r))
		}
		if !utf8.ValidString(shown) || strings.ContainsFunc(strings.ReplaceAll(shown, "\r\n", "\n"), steers) {
			t.Fatalf("%q became %q", body, shown)
		}
	})
}

func BenchmarkMaskBody(b *testing.B) {
	body := strings.Repeat(`{"id":17,"name":"a b","url":"http://h/p?q=1","token":"abc"},`, keptBody/60)
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		maskBody(body)
	}
}
