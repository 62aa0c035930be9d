package gateway

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"tutti/internal/stack"
)

// directAndThrough measures with and without the gateway, since the caller and the backend share its process.
func directAndThrough(b *testing.B, protocol stack.Protocol, backend string, measure func(b *testing.B, address string)) {
	through := addressOf(start(b, protocol, backend).route)
	b.Run("direct", func(b *testing.B) { measure(b, backend) })
	b.Run("gateway", func(b *testing.B) { measure(b, through) })
}

func BenchmarkHTTP(b *testing.B) {
	backend := httpBackend(b, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })
	for name, c := range map[string]struct {
		version version
		body    string
	}{"keep-alive": {http1, ""}, "upload": {http1, noise(1 << 10)}, "HTTP2": {http2, ""}} {
		b.Run(name, func(b *testing.B) {
			directAndThrough(b, stack.HTTP, backend, func(b *testing.B, address string) {
				client := newHTTPClient(b, c.version)
				b.ReportAllocs()
				b.SetParallelism(8)
				b.RunParallel(func(pb *testing.PB) {
					for pb.Next() {
						if answer := post(client, "http://"+address, strings.NewReader(c.body)); answer != "200 hello" {
							b.Error(answer)
						}
					}
				})
			})
		})
	}
}

func BenchmarkTCPBulk(b *testing.B) {
	block := make([]byte, 1<<20)
	backend := tcpBackend(b, func(conn *net.TCPConn) {
		for err := error(nil); err == nil; {
			_, err = conn.Write(block)
		}
	})
	directAndThrough(b, stack.TCP, backend, func(b *testing.B, address string) {
		conn, buffer := dial(b, "tcp", address), make([]byte, len(block))
		b.SetBytes(int64(len(buffer)))
		for b.Loop() {
			_, err := io.ReadFull(conn, buffer)
			check(b, err)
		}
	})
}
