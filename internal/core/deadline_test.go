package core

import (
	"testing"
	"time"
)

func TestWatchingPutsTheDeadlineOffOnce(t *testing.T) {
	second := func(n int64) time.Time { return time.Unix(1000+n, 0) }
	d, none := deadline{end: second(12)}, deadline{}
	for _, ended := range []int64{6, 7, 15} { // the first two side by side
		d.watchedUntil(second(ended), 5*time.Second)
		none.watchedUntil(second(ended), 5*time.Second)
	}
	if !d.at().Equal(second(23)) || !none.at().IsZero() {
		t.Errorf("got %s, and with no timeout %s", d.at().Sub(second(0)), none.at())
	}
}
