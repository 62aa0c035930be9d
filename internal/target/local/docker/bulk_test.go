package docker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"testing"

	"tutti/internal/host/background"
)

func TestABulkAnswerArrivesWholeAndCanBeAbandoned(t *testing.T) {
	path := t.TempDir() + "/s"
	listener, err := background.Listen(path)
	if err != nil {
		t.Fatal(err)
	}
	var sent []byte
	for i := 0; len(sent) < 4*bulkFrom; i++ {
		sent = fmt.Appendln(sent, "line", i)
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for piece := range slices.Chunk(sent, 1000) {
			_, _ = w.Write(piece)
			_ = http.NewResponseController(w).Flush()
		}
		if r.URL.Path == "/stalls" {
			<-r.Context().Done()
		}
	})}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	usual := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", path) }}
	web := http.Client{Transport: bulkTransport(usual, "unix://"+path)}

	for route, end := range map[string]error{"/ends": io.EOF, "/stalls": context.Canceled} {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://engine"+route, nil)
		response, err := web.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		got := make([]byte, len(sent))
		if _, err := io.ReadFull(response.Body, got); err != nil || !bytes.Equal(got, sent) {
			t.Fatalf("%s gives other bytes, and %v", route, err)
		}
		if route == "/stalls" {
			cancel()
		}
		if _, err := response.Body.Read(got); !errors.Is(err, end) {
			t.Errorf("%s ends with %v", route, err)
		}
		response.Body.Close()
	}
}
