package api

import (
	"reflect"
	"testing"
	"time"

	"tutti/internal/stack"
)

func TestPackedLinesComeBackAsTheyWere(t *testing.T) {
	at := time.Date(2026, 1, 2, 3, 4, 5, 678, time.UTC)
	lines := []stack.LogLine{
		{Service: "a", Instance: "a-1", Time: at, Data: []byte("\xff\x00 no text\n")},
		{Service: "b", Instance: "b-1", Time: at.Add(time.Hour), Stderr: true, Data: []byte("a piece")},
		{Service: "a", Instance: "a-1", Note: true, Data: []byte{}},
		{Service: "b", Instance: "b-1", Time: at, Note: true, Status: true, Data: []byte("exited\n")},
	}
	frame := packLines(nil, lines)
	if got, err := unpackLines(nil, frame); err != nil || !reflect.DeepEqual(got, lines) {
		t.Fatalf("got %v, %v", got, err)
	}
	for cut := 1; cut < len(frame); cut++ {
		if got, err := unpackLines(nil, frame[:cut]); err == nil && !reflect.DeepEqual(got, lines[:len(got)]) {
			t.Errorf("the first %d bytes give %v", cut, got)
		}
	}
}
