package driver

import (
	"net/netip"
	"slices"
	"testing"
)

// With SO_REUSEADDR, in_pcbbind of macOS looks for a socket with exactly the address that is asked for. So a listener is
// found there if and only if its own address is tried.
func TestEveryListenerThatIsInTheWayOnMacOSIsTried(t *testing.T) {
	for wanted, listeners := range map[string]map[string]bool{
		"0.0.0.0":   {"0.0.0.0": true, "127.0.0.1": true, "::": true, "::1": false},
		"127.0.0.1": {"0.0.0.0": true, "127.0.0.1": true, "::": true, "127.0.0.2": false, "::1": false},
		"::1":       {"::1": true, "::": true, "0.0.0.0": false, "127.0.0.1": false},
	} {
		tried := overlapping(netip.MustParseAddr(wanted), ownAddresses)
		for listener, inTheWay := range listeners {
			if slices.Contains(tried, netip.MustParseAddr(listener)) != inTheWay {
				t.Errorf("for %s, a listener on %s: %v are tried", wanted, listener, tried)
			}
		}
	}
}
