package session

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
)

func TestALogThatIsOpenedAgainRepeatsNothing(t *testing.T) {
	var log string
	var shown strings.Builder
	copied := newLogCopy(func(context.Context, bool) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(log)), nil }, &shown)
	for _, log = range []string{"", "one\ntw", "one\ntwo\n", "one\ntwo\n"} {
		if err := copied.resume(t.Context(), true); err != nil || shown.String() != log {
			t.Fatalf("got %q (%v), want %q", shown.String(), err, log)
		}
	}
	log = "after the rotation\n"
	if err := copied.resume(t.Context(), true); !errors.Is(err, errRotated) || shown.String() != "one\ntwo\n" {
		t.Errorf("got %q and the error %v", shown.String(), err)
	}
}

func TestATerminalShowsWhatCameBeforeItsAttachment(t *testing.T) {
	// A step is what the log has by then, and what the attachment brings; with nothing, it catches up.
	type step struct{ log, live string }
	for name, c := range map[string]struct {
		steps []step
		want  string
	}{
		"nothing was missed":  {[]step{{"a\n", "a\r\n"}, {"a\nb\n", "b\r\n"}}, "a\r\nb\r\n"},
		"lines were missed":   {[]step{{"a\nb\nc\nd\n", "c\r\n"}, {"a\nb\nc\nd\n", "d\r\n"}}, "a\r\nb\r\nc\r\nd\r\n"},
		"it waits for input":  {[]step{{"a\n", ""}, {"a\na\n", "a\r\n"}}, "a\r\na\r\n"},
		"a prompt was missed": {[]step{{"", ""}, {"", "y"}, {"Sure? y\n", "\r\n"}}, "y\r\x1b[KSure? y\r\n"},
		"it ends unattached":  {[]step{{"a\n", ""}, {"a\nno newline", ""}}, "a\r\nno newline"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var log string
			var shown strings.Builder
			out := &latecomer{out: &shown, fetch: func() []byte { return []byte(log) }}
			for _, step := range c.steps {
				if log = step.log; step.live == "" {
					out.catchUp(t.Context())
				} else if _, err := out.Write([]byte(step.live)); err != nil {
					t.Fatal(err)
				}
			}
			if out.finish(); shown.String() != c.want {
				t.Errorf("%s: got %q, want %q", name, shown.String(), c.want)
			}
		})
	}
}
