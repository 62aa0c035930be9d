package gateway

import (
	"iter"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// hopByHop names the fields that describe one connection and not the message. net/http takes out
// Transfer-Encoding and Trailer by itself.
var hopByHop = []string{"Connection", "Keep-Alive", "Proxy-Connection", "Te", "Upgrade"}

func removeHopByHop(header http.Header) {
	for name := range tokens(header["Connection"]) {
		header.Del(name)
	}
	for _, name := range hopByHop {
		delete(header, name)
	}
}

func forwardedHeader(r *http.Request) http.Header {
	header := maps.Clone(r.Header)
	// An upgrade concerns both connections, and so may the fields that it names.
	if !asksForUpgrade(r) {
		removeHopByHop(header)
	}
	if hasToken(r.Header["Te"], "trailers") { // gRPC servers insist on it
		header["Te"] = []string{"trailers"}
	}
	delete(header, "Content-Length") // it is written from the length that the server went by
	withhold(header, "User-Agent")
	return header
}

func asksForUpgrade(r *http.Request) bool {
	return len(r.Header["Upgrade"]) > 0 && hasToken(r.Header["Connection"], "upgrade")
}

// withhold keeps net/http from making up a field that is absent.
func withhold(header http.Header, name string) {
	if _, present := header[name]; !present {
		header[name] = nil
	}
}

// fieldNames is the value of the Trailer field that announces trailer.
func fieldNames(trailer http.Header) string {
	if len(trailer) == 0 {
		return ""
	}
	return strings.Join(slices.Sorted(maps.Keys(trailer)), ", ")
}

func tokens(values []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, value := range values {
			for token := range strings.SplitSeq(value, ",") {
				if !yield(strings.TrimSpace(token)) {
					return
				}
			}
		}
	}
}

func hasToken(values []string, wanted string) bool {
	for token := range tokens(values) {
		if strings.EqualFold(token, wanted) {
			return true
		}
	}
	return false
}
