package background

import (
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"
)

func serveForTest(t *testing.T, handler http.Handler) *Client {
	t.Helper()
	p := Process{Dir: t.TempDir(), Name: "t"}
	listener, err := Listen(p.file(".sock"))
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return NewClient(p)
}

func TestAStreamsErrorArrivesWheneverItHappens(t *testing.T) {
	refusal := &Problem{Status: http.StatusConflict, Detail: "it \"broke\"\nhere"}
	for name, c := range map[string]struct {
		sent      []int
		err       error
		hasStatus bool
	}{
		"none":             {sent: []int{1, 2}},
		"before the first": {err: refusal, hasStatus: true},
		"after the first":  {sent: []int{1}, err: refusal},
	} {
		t.Run(name, func(t *testing.T) {
			client := serveForTest(t, HandleStream(func(_ *http.Request, send func(int) error) error {
				for _, n := range c.sent {
					if err := send(n); err != nil {
						return err
					}
				}
				return c.err
			}))
			var got []int
			err := Stream(t.Context(), client, "/", func(n int) error {
				got = append(got, n)
				return nil
			})
			_, hasStatus := errors.AsType[*Problem](err)
			if !slices.Equal(got, c.sent) || hasStatus != c.hasStatus || (err == nil) != (c.err == nil) || err != nil && err.Error() != refusal.Detail {
				t.Errorf("got %v and %#v", got, err)
			}
		})
	}
}

func TestAReaderWhoStallsIsGivenUp(t *testing.T) {
	gaveUp := make(chan struct{})
	client := serveForTest(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer close(gaveUp)
		for out, piece := NewStreamWriter(w, r, "text/plain", 10*time.Millisecond), make([]byte, 64<<10); out.Send(piece) == nil; {
			continue
		}
	}))
	// On a slow machine even the first piece may be too late.
	if response, err := client.send(t.Context(), http.MethodGet, "/", nil); err == nil {
		defer response.Body.Close()
	} else if !errors.Is(err, ErrLost) {
		t.Fatal(err)
	}
	select {
	case <-gaveUp:
	case <-time.After(time.Minute):
		t.Fatal("the answer still waits for its reader")
	}
}
