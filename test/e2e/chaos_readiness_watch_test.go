package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestReadinessClientComplains(t *testing.T) {
	t.Parallel()
	serve := func(status int, answer unsteadyAnswer) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(answer) // the client reports a cut answer
		}))
		t.Cleanup(server.Close)
		return server.URL
	}
	sound := func(version, host string) string {
		return serve(http.StatusOK, unsteadyAnswer{Version: version, Host: host, ReadyFor: time.Hour})
	}
	a, b, old, down := sound("new", "a"), sound("new", "b"), sound("old", "c"), serve(http.StatusBadGateway, unsteadyAnswer{})
	restarted := serve(http.StatusOK, unsteadyAnswer{Version: "new", Host: "b", ReadyFor: time.Second})
	want := expectation{version: "new", replicas: 2, since: time.Now().Add(-time.Minute)}
	must(t, want.watch([]string{a, b}))
	for complaint, second := range map[string]string{"502": down, "not as new": old, "1 of 2 replicas": a, "ready only since": restarted} {
		if err := want.watch([]string{a, second}); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("got %v, want %q", err, complaint)
		}
	}

	behindNginx := readinessStack{Nginx: true, Replicas: 1}
	must(t, stillServes([]string{old, down, old}, behindNginx, "old"))
	if stillServes([]string{old, down}, behindNginx, "old") == nil || stillServes([]string{a}, readinessStack{Replicas: 1}, "old") == nil {
		t.Error("the old version is said to serve, though its site is down or its replica has been replaced")
	}
}
