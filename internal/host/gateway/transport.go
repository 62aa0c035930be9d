package gateway

import (
	"context"
	"net"
	"net/http"
	"net/http/httptrace"
	"time"

	"tutti/internal/host/background"
)

const (
	// poolTime is shorter than the keep-alive of common servers (gunicorn's is 2 s), so that a request that cannot
	// be repeated is not sent on a connection just as its server closes it.
	poolTime = time.Second
	// poolSize bounds the idle connections to one backend.
	poolSize = 256
	// continueLimit is how long a backend has to answer "Expect: 100-continue" before the body is sent anyway.
	continueLimit = time.Second
	// lastWordsLimit is how long a failed write waits for what the backend said before it closed. Only a busy
	// machine comes near it: nothing more can arrive.
	lastWordsLimit = 10 * time.Second
)

// newTransport speaks one major version of HTTP. Its connections end when the backend has drained.
func (b *backend) newTransport(major int) *http.Transport {
	t := &http.Transport{
		Protocols:              new(http.Protocols),
		DisableCompression:     true,
		IdleConnTimeout:        poolTime,
		MaxIdleConnsPerHost:    poolSize,
		ExpectContinueTimeout:  continueLimit,
		MaxResponseHeaderBytes: maxHeaderBytes,
		// The default would let each stream of a slow caller pile up 4 MiB here.
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 20},
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			conn, err := b.dial()
			if err != nil {
				return nil, err
			}
			open, shut := context.WithCancel(b.inUse)
			context.AfterFunc(open, func() { _ = conn.Close() })
			return &backendConn{conn, open, shut}, nil
		},
	}
	t.Protocols.SetHTTP1(major == 1)
	t.Protocols.SetUnencryptedHTTP2(major == 2)
	return t
}

// roundTrip speaks HTTP/2 or else HTTP/1.1. The transport repeats a request where that is safe.
func (b *backend) roundTrip(request *http.Request, upload *upload, http2 bool) (_ *http.Response, err error) {
	out, target := *request, *request.URL
	out.URL, target.Host = &target, b.address
	transport := b.http1
	if http2 {
		transport = b.http2
	}
	if upload == nil {
		return transport.RoundTrip(&out)
	}
	out.Trailer, out.GetBody = upload.trailer, upload.open
	if out.Body, err = upload.open(); err != nil {
		return nil, err
	}
	return transport.RoundTrip(out.WithContext(httptrace.WithClientTrace(out.Context(), &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) { upload.waitUntil(info.Conn.(*backendConn).open.Done()) },
	})))
}

// backendConn tells when it is closed.
type backendConn struct {
	duplex
	open context.Context
	shut context.CancelFunc
}

func (c *backendConn) Close() error {
	defer c.shut()
	return c.duplex.Close()
}

// Write holds back its error. A backend may refuse an upload and close without reading it all, and the transport
// would report the failed write in place of that answer.
func (c *backendConn) Write(p []byte) (int, error) {
	n, err := c.duplex.Write(p)
	if err != nil {
		_ = background.Sleep(c.open, lastWordsLimit) // the transport closes it once it has read what there is
	}
	return n, err
}
