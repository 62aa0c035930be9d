package web

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
)

// The end-to-end tests open no port to a network, so what such a gate lets in is tested here.
func TestAGateOnANetworkTakesAddressesAndOnlyTheNamesGiven(t *testing.T) {
	guarded := NewGate("token", netip.MustParseAddrPort("0.0.0.0:7000"), []string{"box.test"}).Guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for host, want := range map[string]int{
		"192.0.2.1:7000": http.StatusOK, "[2001:db8::1]:7000": http.StatusOK, "BOX.test": http.StatusOK, "localhost:7000": http.StatusOK,
		"rebound.test:7000": http.StatusForbidden, "box.test.rebound.test": http.StatusForbidden, "": http.StatusForbidden,
	} {
		request, answer := httptest.NewRequest(http.MethodGet, "/api/v1/stacks", nil), httptest.NewRecorder()
		request.Host = host
		request.Header.Set("Authorization", "Bearer token")
		if guarded.ServeHTTP(answer, request); answer.Code != want {
			t.Errorf("Host %q: got %d, want %d", host, answer.Code, want)
		}
	}
}
