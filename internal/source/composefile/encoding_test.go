package composefile

import (
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"tutti/internal/stack"
)

func toUTF16(order binary.AppendByteOrder, s string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func toCRLF(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }

var encodings = map[string]func(string) string{
	"BOM":        func(s string) string { return "\ufeff" + s },
	"CRLF":       toCRLF,
	"CR":         func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
	"PowerShell": func(s string) string { return toUTF16(binary.LittleEndian, "\ufeff"+toCRLF(s)) },
	"UTF-16 BE":  func(s string) string { return toUTF16(binary.BigEndian, "\ufeff"+s) },
}

func TestDecodeTextUndoesEachEncoding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		clean := rapid.StringMatching(`[a-z#][\n\t -~é€😀]*`).Draw(t, "text")
		name := rapid.SampledFrom(sortedKeys(encodings)).Draw(t, "encoding")
		equal(t, "text", decodeText([]byte(encodings[name](clean))), clean)
	})
}

func TestEveryKindOfFileMayBeEncoded(t *testing.T) {
	clean := files{
		"compose.yaml":     "include: [sub/compose.yaml]\n" + web + "    user: $WHO\n    env_file: [a.env, {path: a.env, format: raw}]\n    label_file: labels\n    extends: {file: base.yaml, service: web}\n",
		"base.yaml":        web + "    command: |\n      echo é\n",
		".env":             "WHO=\"é\nf\"\n",
		"a.env":            "A=1\nB=é\n",
		"labels":           "a=é\n",
		"sub/compose.yaml": "services:\n  db:\n    image: db:$TAG\n",
		"sub/.env":         "TAG=7\n",
	}
	enter(t, clean)
	want := mustStack(t)
	equal(t, "user and image", []string{want.Services["web"].Compose.User, want.Services["db"].Image}, []string{"é\nf", "db:7"})
	for name, encode := range encodings {
		for file, content := range clean {
			write(t, files{file: encode(content)})
		}
		equal(t, name, stack.DigestOf(mustStack(t)), stack.DigestOf(want))
	}
}

func TestErrorsInEncoding(t *testing.T) {
	testErrors(t, []errorCase{
		{"Latin-1", only(web + "    user: caf\xe9\n"), "compose.yaml:4: this line is not UTF-8 text; save the file as UTF-8", `4 |     user: caf\xe9`},
		{"Latin-1 in .env", files{"compose.yaml": web, ".env": "# caf\xe9\nA=caf\xe9\n"}, ".env:2: this line is not UTF-8 text; save the file as UTF-8", ""},
		{"UTF-32", only("\xff\xfe\x00\x00a\x00\x00\x00"), "compose.yaml:1: this line is not UTF-8 text; save the file as UTF-8", `1 | \x00a\x00`},
		{"UTF-16 with no mark", only("a\x00:\x00"), "compose.yaml:1: this line is not UTF-8 text; save the file as UTF-8", `1 | a\x00:\x00`},
		{"UTF-16 with no mark in .env", files{"compose.yaml": web, ".env": toUTF16(binary.LittleEndian, "# a\nA=1\n")}, ".env:2: this line is not UTF-8 text; save the file as UTF-8", ""},
		{"UTF-16 appended to .env", files{"compose.yaml": web, ".env": "A=1\n" + toUTF16(binary.LittleEndian, "B=2\r\n")}, ".env:2: this line is not UTF-8 text; save the file as UTF-8", ""},
	})
}
