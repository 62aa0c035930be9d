package track

import (
	"testing"
	"time"

	"tutti/internal/stack"
)

func TestAddressIsThatOfItsHolderAtTheTime(t *testing.T) {
	const address = "172.18.0.2"
	began := time.Now().Add(-time.Hour)
	at := func(seconds int) time.Time { return began.Add(time.Duration(seconds) * time.Second) }
	job := stack.Instance{ID: "1", Name: "job", Phase: stack.PhaseRunning, StartedAt: at(0), Addresses: []string{address}}
	done := stack.Instance{ID: "1", Name: "job", Phase: stack.PhaseExited, StartedAt: at(0), FinishedAt: at(10)}
	web := stack.Instance{ID: "2", Name: "web", Phase: stack.PhaseRunning, StartedAt: at(20), Addresses: []string{address}}
	var l Leases
	l.Observe(nil, &job)
	l.Observe(&job, &done)
	l.Observe(&done, nil)
	l.Observe(nil, &web)
	for seconds, want := range map[int]string{-10: "", -1: "job", 5: "job", 15: "", 19: "web", 100: "web"} {
		if got := l.ByAddress().Holder(address, at(seconds), at(seconds)); got != want {
			t.Errorf("at %d s it was %q's, want %q's", seconds, got, want)
		}
	}
	for range 2 * mostEndedLeases {
		l.Observe(nil, &job)
		l.Observe(&job, nil)
	}
	if len(l.ended) != mostEndedLeases {
		t.Errorf("%d leases are kept", len(l.ended))
	}
}
