package composefile

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decodeText returns a file's text with \n for its line ends. It is UTF-8 unless a byte-order mark says UTF-16.
func decodeText(data []byte) string {
	decoded, _, _ := transform.String(unicode.BOMOverride(transform.Nop), string(data)) // neither decoder fails
	if !strings.Contains(decoded, "\n") {
		return strings.ReplaceAll(decoded, "\r", "\n")
	}
	// A CRLF file that was converted once more has two CRs.
	return strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n").Replace(decoded)
}
