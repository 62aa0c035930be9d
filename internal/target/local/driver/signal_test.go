package driver

import "testing"

// The engine calls a container unhealthy as it dies of either signal, and heal must not take that for an ailment.
func TestWhichSignalsEndARun(t *testing.T) {
	for _, c := range []struct {
		sent, own string
		want      bool
	}{
		{"15", "", true}, {"9", "", true}, {"1", "", false},
		{"3", "SIGQUIT", true}, {"9", "SIGQUIT", true}, {"15", "SIGQUIT", false},
	} {
		if IsStopSignal(c.sent, c.own) != c.want {
			t.Errorf("signal %s with the stop signal %q: want %v", c.sent, c.own, c.want)
		}
	}
}
