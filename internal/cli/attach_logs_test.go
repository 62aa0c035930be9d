package cli

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestLastLinesAreAwaitedLongerWhereNothingRuns(t *testing.T) {
	for _, test := range []struct {
		name       string
		quiet      bool
		end, waits time.Duration
	}{
		{"the logs end at once", false, time.Second, time.Second},
		{"a service goes on", false, time.Hour, 2 * time.Second},
		{"the engine is slow", true, 9 * time.Second, 9 * time.Second},
		{"the engine hangs", true, time.Hour, 22 * time.Second},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				logs, began := make(chan error), time.Now()
				defer time.AfterFunc(test.end, func() { close(logs) }).Stop()
				(&attachment{app: new(app)}).drainLogs(logs, 2*time.Second, func() bool { return test.quiet })
				if waited := time.Since(began); waited != test.waits {
					t.Errorf("waited %s, want %s", waited, test.waits)
				}
			})
		})
	}
}
