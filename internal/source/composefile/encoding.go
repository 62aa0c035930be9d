package composefile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf16"
)

// decodeText undoes what editors and shells do to a file: byte-order marks, UTF-16 and other line ends.
func decodeText(data []byte) (string, error) {
	var decoded string
	switch order := utf16Order(data); {
	case bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")), bytes.HasPrefix(data, []byte("\x00\x00\xfe\xff")):
		return "", errors.New("the file is UTF-32; save it as UTF-8")
	case order == nil:
		decoded = string(data)
	case len(data)%2 != 0:
		return "", errors.New("the file starts as UTF-16 but is cut short or mixed with other text; save it as UTF-8")
	default:
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		decoded = string(utf16.Decode(units))
	}
	decoded = strings.TrimLeft(decoded, "\ufeff")
	if !strings.Contains(decoded, "\n") {
		return strings.ReplaceAll(decoded, "\r", "\n"), nil
	}
	// A CRLF file that was converted once more has two CRs.
	return strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n").Replace(decoded), nil
}

// utf16Order tells UTF-16 by its mark or, as YAML does, by the zero byte of a first ASCII character.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	}
	return nil
}
