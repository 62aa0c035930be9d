package cluster

import (
	"context"
	"encoding/json"
	"net/http"
)

// Release returns the server's version, such as v1.34.1.
func (c *Client) Release(ctx context.Context) (string, error) {
	var answer struct{ GitVersion string }
	err := c.decode(ctx, request{method: http.MethodGet, path: "/version"}, &answer)
	return answer.GitVersion, err
}

// May asks whether the user may do something in the client's namespace. The server stores no such question.
func (c *Client) May(ctx context.Context, verb, group, resource string) (bool, error) {
	body, _ := json.Marshal(map[string]any{ // plain data always marshals
		"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview",
		"spec": map[string]any{"resourceAttributes": map[string]string{"namespace": c.Namespace, "verb": verb, "group": group, "resource": resource}},
	})
	var answer struct{ Status struct{ Allowed bool } }
	err := c.decode(ctx, request{method: http.MethodPost, path: "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", contentType: "application/json", body: body}, &answer)
	return answer.Status.Allowed, err
}
