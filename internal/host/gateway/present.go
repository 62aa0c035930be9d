package gateway

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"tutti/internal/stack"
	"tutti/internal/text"
)

func (r *record) publicID() string { return r.book.journal.epoch + "-" + strconv.FormatUint(r.id, 10) }

// present is the only way out for what was recorded. It masks first and escapes second, since an escape could
// hide a name from the mask.
func (r *record) present(query stack.TrafficQuery, peer stack.Peer, now time.Duration) stack.Exchange {
	if r.over {
		now = r.ended
	}
	x := stack.Exchange{
		ID: r.publicID(), Time: r.time.UTC(), Method: text.Escape(r.method), Path: text.Escape(maskValue(r.target)),
		Status: r.status, DurationMS: float64((now - r.began).Microseconds()) / 1000, Peer: peer, Open: !r.over,
		Error: text.Escape(maskValue(r.failure)), Endpoint: r.endpoint, Protocol: fmt.Sprintf("HTTP/%d.%d", r.major, r.minor), Backend: r.backend,
		GRPCStatus: text.Printable(cmp.Or(r.trailer.get("Grpc-Status"), r.response.head.get("Grpc-Status"))),
		Request:    r.request.present(query), Response: r.response.present(query),
	}
	if query.Headers {
		x.Response.Trailers = r.trailer.present()
		x.Response.HeadersTruncated = x.Response.HeadersTruncated || r.trailer.cut
	}
	return x
}

func (m message) present(query stack.TrafficQuery) stack.Message {
	shown := stack.Message{Size: m.size}
	if query.Headers {
		shown.Headers, shown.HeadersTruncated = m.head.present(), m.head.cut
	}
	if query.Bodies && m.size > 0 {
		body, cut, err := m.text()
		if err != nil {
			shown.BodyOmitted = err.Error()
		} else {
			shown.Body, shown.BodyTruncated = escapeLines(maskBody(body)), cut
		}
	}
	return shown
}

func (f fields) present() map[string][]string {
	shown := map[string][]string{}
	for name, value := range f.all {
		safe := text.Escape(name)
		shown[safe] = append(shown[safe], text.Escape(maskField(name, value)))
	}
	return shown
}

// opaqueType matches formats that can pass for text, though their field names cannot be found in it.
var opaqueType = regexp.MustCompile(`(?i)grpc|proto|msgpack|cbor|thrift|avro`)

// text returns the beginning of the body, and whether there was more. Its error says what the body is instead.
func (m message) text() (body string, cut bool, err error) {
	data, cut := m.body, m.size > int64(len(m.body))
	if m.sizeOnly {
		return "", false, errors.New("not recorded on a public site")
	}
	if len(data) == 0 {
		return "", false, errors.New("not kept")
	}
	if encoding := strings.ToLower(m.head.get("Content-Encoding")); encoding != "" && encoding != "identity" {
		if data, cut = inflate(encoding, data); len(data) == 0 && cut {
			return "", false, errors.New("compressed with " + text.Printable(encoding))
		}
	}
	for lost := 1; cut && lost < utf8.UTFMax && len(data) > 0 && !utf8.Valid(data); lost++ {
		data = data[:len(data)-1] // the cut may have split a character
	}
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 || opaqueType.MatchString(m.head.get("Content-Type")) {
		return "", false, errors.New("binary")
	}
	return string(data), cut, nil
}

// inflate unpacks as much as is kept of any body, and reports whether that is less than all.
func inflate(encoding string, packed []byte) (data []byte, cut bool) {
	var reader io.Reader
	err := errors.ErrUnsupported
	switch encoding {
	case "gzip", "x-gzip":
		reader, err = gzip.NewReader(bytes.NewReader(packed))
	case "deflate":
		reader, err = zlib.NewReader(bytes.NewReader(packed))
	}
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(reader, keptBody+1))
	}
	return data[:min(len(data), keptBody)], err != nil || len(data) > keptBody
}

// escapeLines is text.Escape for a text that keeps its tabs and line ends.
func escapeLines(s string) string {
	var out strings.Builder
	for line := range strings.Lines(s) {
		content, ends := strings.CutSuffix(line, "\n")
		if ends {
			content = strings.TrimSuffix(content, "\r")
		}
		cells := strings.Split(content, "\t")
		for i := range cells {
			cells[i] = text.Escape(cells[i])
		}
		out.WriteString(strings.Join(cells, "\t") + line[len(content):])
	}
	return out.String()
}
