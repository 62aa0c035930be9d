package gateway

import (
	"bufio"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
)

// httputil.ReverseProxy is made for the edge of a network, where a caller is not trusted. An endpoint's own port
// stands between a stack's own services, which must see each other's messages as they were sent.

func keepAsSent(r *httputil.ProxyRequest) {
	r.Out.URL = targetOf(r.In)
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "Proxy-Authorization"} {
		if values, sent := r.In.Header[name]; sent {
			r.Out.Header[name] = values
		}
	}
	// An upgrade concerns both connections, and so may the fields that it names.
	if r.Out.Header.Get("Upgrade") != "" {
		r.Out.Header = r.In.Header.Clone()
	}
	allowRepeat(r)
}

// allowRepeat lets the transport repeat a request that met a closed connection. The name is not sent without a value.
func allowRepeat(r *httputil.ProxyRequest) {
	if method := r.In.Method; (method == http.MethodPut || method == http.MethodDelete) && r.Out.Header["Idempotency-Key"] == nil {
		r.Out.Header["Idempotency-Key"] = nil
	}
}

// targetOf returns a URL that is sent as the caller wrote it.
func targetOf(in *http.Request) *url.URL {
	if !strings.HasPrefix(in.RequestURI, "//") {
		return &url.URL{Scheme: "http", Opaque: in.RequestURI}
	}
	// As an opaque URL this would name a host. A path may not hold such as "|", for which net/url would redo all its escapes.
	target := &url.URL{Scheme: "http", Path: in.URL.Path, RawPath: in.URL.RawPath, RawQuery: in.URL.RawQuery, ForceQuery: in.URL.ForceQuery}
	if target.RawPath != target.EscapedPath() {
		target.RawPath = strings.ReplaceAll((&url.URL{Path: target.RawPath}).EscapedPath(), "%25", "%")
	}
	return target
}

// answerWriter is what the proxy writes the answer to.
type answerWriter struct {
	http.ResponseWriter
	request *http.Request
}

func (w answerWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// WriteHeader leaves out an interim answer for HTTP/1.0, which has none, and where the server sends 100 Continue itself.
func (w answerWriter) WriteHeader(status int) {
	if status >= http.StatusOK || w.request.ProtoAtLeast(1, 1) && !expectsContinue(w.request) {
		w.ResponseWriter.WriteHeader(status)
	}
}

func expectsContinue(r *http.Request) bool {
	return r.ProtoAtLeast(1, 1) && r.Header.Get("Expect") != ""
}

// Hijack keeps what the caller sent straight after its request to upgrade, which the proxy would drop.
func (w answerWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	return withEarlyBytes{conn.(duplex), buffered.Reader}, buffered, nil
}

type withEarlyBytes struct {
	duplex
	early *bufio.Reader
}

func (c withEarlyBytes) Read(p []byte) (int, error) {
	if c.early.Buffered() > 0 {
		return c.early.Read(p)
	}
	return c.duplex.Read(p)
}
