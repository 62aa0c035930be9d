package cluster

import (
	"net/http"
	"net/http/httptest"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestOnlyAnAddOnMayBeUnknownToAServer(t *testing.T) {
	for path, want := range map[string]bool{
		"/apis/helm.toolkit.fluxcd.io/v2/namespaces/a/helmreleases": true, "/apis/coordination.k8s.io/v1/namespaces/a/leases": false, "/api/v1/namespaces/a.b/pods": false,
	} {
		recorder, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
		http.NotFound(recorder, request)
		response := recorder.Result()
		response.Request = request
		if err := new(session).refusal(response); apierrors.IsNotFound(err) != want {
			t.Errorf("%s: %v", path, err)
		}
		_ = response.Body.Close()
	}
}
