// Package gittest serves Git repositories over HTTP, with git's own server, for tests and benchmarks.
package gittest

import (
	"net/http"
	"net/http/cgi"
	"os/exec"
	"strings"
)

// Handler lets anyone fetch from and push to the repositories in a folder. aroundPush has to call receive.
func Handler(root string, aroundPush func(receive func())) (http.Handler, error) {
	program, err := exec.LookPath("git")
	backend := &cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=anyone"}}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.TransferEncoding = nil // net/http has undone it, but its CGI handler refuses a request that had one
		if serve := func() { backend.ServeHTTP(w, r) }; strings.HasSuffix(r.URL.Path, "/git-receive-pack") {
			aroundPush(serve)
		} else {
			serve()
		}
	}), err
}
