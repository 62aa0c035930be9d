package gateway

import (
	"context"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"strings"
	"sync"
)

// sendHTTP2 returns when the head of the backend's final answer has arrived. The transport itself repeats a
// request that the backend turned away unread.
func (x *exchange) sendHTTP2(b *backend) (err error) {
	in := x.request
	ctx := httptrace.WithClientTrace(in.Context(), &httptrace.ClientTrace{
		Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
			if status != http.StatusContinue { // the caller has had one already
				x.writeInterim(status, http.Header(header))
			}
			return nil
		},
	})
	out := (&http.Request{
		Method: in.Method, URL: targetAt(b.address, in), Host: in.Host, Header: x.header, ContentLength: in.ContentLength,
	}).WithContext(ctx)
	if x.upload != nil {
		out.Trailer, out.GetBody = x.upload.trailer, x.upload.open
		if out.Body, err = x.upload.open(); err != nil {
			return err
		}
	}
	x.response, err = b.http2.RoundTrip(out)
	return err
}

// targetAt returns a URL that is sent as the caller wrote it.
func targetAt(address string, in *http.Request) *url.URL {
	target := &url.URL{Scheme: "http", Host: address}
	if strings.HasPrefix(in.RequestURI, "//") { // as an opaque URL, this would name a host
		target.Path, target.RawPath, target.RawQuery, target.ForceQuery = in.URL.Path, in.URL.RawPath, in.URL.RawQuery, in.URL.ForceQuery
	} else {
		target.Opaque = in.RequestURI
	}
	return target
}

// http2Pool is a transport to one backend that can close all its connections, which a plain one cannot.
type http2Pool struct {
	http.Transport

	mu sync.Mutex
	// conns is nil once the pool is closed.
	conns map[*http2Conn]bool
}

func newHTTP2Pool(dial func() (*net.TCPConn, error)) *http2Pool {
	p := &http2Pool{conns: map[*http2Conn]bool{}, Transport: http.Transport{
		Protocols:              new(http.Protocols),
		DisableCompression:     true,
		IdleConnTimeout:        poolTime,
		MaxResponseHeaderBytes: maxHeaderBytes,
		// The default would let each stream of a slow caller pile up 4 MiB here.
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 20},
	}}
	p.Protocols.SetUnencryptedHTTP2(true)
	p.DialContext = func(context.Context, string, string) (net.Conn, error) {
		conn, err := dial()
		if err != nil {
			return nil, err
		}
		return p.add(conn)
	}
	return p
}

func (p *http2Pool) add(conn net.Conn) (net.Conn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conns == nil {
		_ = conn.Close()
		return nil, errUnreachable
	}
	added := &http2Conn{conn, p}
	p.conns[added] = true
	return added, nil
}

func (p *http2Pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.conns {
		_ = conn.Conn.Close()
	}
	p.conns = nil
}

type http2Conn struct {
	net.Conn
	pool *http2Pool
}

func (c *http2Conn) Close() error {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	delete(c.pool.conns, c)
	return c.Conn.Close()
}
