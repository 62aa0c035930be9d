package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

// A count of the slow calls, unlike their time, does not change with the machine's load.
func TestAnIdleUpListsTheContainersOnce(t *testing.T) {
	t.Parallel()
	var listings atomic.Int32
	p := newDockerProject(t).behindProxy("127.0.0.1", func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/containers/json") {
			listings.Add(1)
		}
		return false
	})
	p.compose(`services: {box: {image: busybox, init: true, command: [sleep, "600"]}}`)
	p.run("up", "-d")
	before := p.instance("box")
	listings.Store(0)
	p.run("up", "-d")
	equal(t, "listings", listings.Load(), 1)
	equal(t, "the instance", p.instance("box"), before)
}
