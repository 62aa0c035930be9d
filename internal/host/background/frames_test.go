package background

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func TestFramesArriveWholeAndBeforeTheError(t *testing.T) {
	sent := []string{"one\n\x00two", "", strings.Repeat("x", 1<<20)}
	client := serveForTest(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = SendFrames(w, r, func(send func([]byte) error) error {
			for _, frame := range sent {
				if err := send([]byte(frame)); err != nil {
					return err
				}
			}
			return errors.New("it broke")
		})
	}))
	var got []string
	err := Frames(t.Context(), client, "/", func(frame []byte) error {
		got = append(got, string(frame))
		return nil
	})
	if !slices.Equal(got, sent) || err == nil || err.Error() != "it broke" {
		t.Errorf("got %d frames, and the error %v", len(got), err)
	}
}

func TestAFrameThatIsCutOffIsALostConnection(t *testing.T) {
	for _, body := range []string{"\x05", "\x05abc"} {
		client := serveForTest(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(body)) }))
		if err := Frames(t.Context(), client, "/", func([]byte) error { return nil }); !errors.Is(err, ErrLost) {
			t.Errorf("%q gives %v", body, err)
		}
	}
}
