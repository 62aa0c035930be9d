package local

import (
	"testing"
	"testing/synctest"
	"time"

	"tutti/internal/host/gateway"
	"tutti/internal/host/home"
)

func TestOtherServicesChangesDoNotPutOffARetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// With no placement, api lacks no route, as the next try finds.
		r := &router{gateway: gateway.NewClient(home.Dir(t.TempDir()), "shop"), unserved: map[string]string{"api": "its port is taken"}}
		r.start(t.Context())
		if r.problem("api") == "" {
			t.Fatal("want the problem to stand until a retry")
		}
		for range 3 {
			time.Sleep(retryInterval / 2)
			r.wake.Fire()
		}
		synctest.Wait()
		if problem := r.problem("api"); problem != "" {
			t.Fatalf("not tried again: %s", problem)
		}
	})
}
