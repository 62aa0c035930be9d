package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"tutti/internal/host/proc"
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
	eventually(t, func() error { // the daemon may yet look again for the first `up`
		listings.Store(0)
		if p.run("up", "-d"); listings.Load() != 1 {
			return fmt.Errorf("there were %d listings", listings.Load())
		}
		return nil
	})
	equal(t, "the instance", p.instance("box"), before)
}

// The streams of events here never deliver, so a read can know of a change only by asking for it.
func TestReadsAreTrueWithoutAListing(t *testing.T) {
	t.Parallel()
	direct := newDockerProject(t)
	dir, err := os.MkdirTemp("", "sock") //nolint:usetesting // the test's own folder may be too long for a socket
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	listener, err := net.Listen("unix", dir+"/s")
	must(t, err)
	var listings atomic.Int32
	p := direct.behindListener(listener, "unix://"+dir+"/s", func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/containers/json") {
			listings.Add(1)
		}
		live := strings.HasSuffix(r.URL.Path, "/events") && !r.URL.Query().Has("until")
		if live {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
		return live
	})
	p.compose(`services: {box: {image: busybox, init: true, command: [sleep, "600"]}}`)
	p.run("up", "-d")
	box := p.instance("box")
	if !proc.InContainer(box.PID, box.ID) {
		t.Skip("this engine is listed for every read, since it does not share this kernel")
	}
	eventually(t, func() error { // an engine that is slow to answer is listed too
		listings.Store(0)
		p.run("ps")
		if p.run("ls"); listings.Load() > 0 {
			return fmt.Errorf("ps and ls have made %d listings", listings.Load())
		}
		return nil
	})
	after := func(want string, change ...string) {
		t.Helper()
		direct.other("docker", change...)
		got := p.run("ps", "-a", "--format", "{{.Service}} {{.State}} {{.Networks}}").stdout + p.run("ls", "-aq", "--filter", "name="+p.name+"x").stdout
		equal(t, fmt.Sprint("ps and ls after docker ", change), strings.Join(strings.Fields(strings.ReplaceAll(got, p.name, "@")), " "), want)
	}
	create := func(project string) []string {
		t.Cleanup(func() { _ = direct.command("docker", "rm", "-f", project+"-made").Run() }) // it may be gone already
		const label = "--label=com.docker.compose."
		return []string{"create", "--name", project + "-made", "--network=none", label + "project=" + project, label + "service=made", label + "oneoff=False", "busybox"}
	}
	network := p.name + "_default"
	after("box running", "network", "disconnect", network, box.ID)
	after("box paused", "pause", box.ID)
	after("box running", "unpause", box.ID)
	after("box exited", "stop", "-t", "0", box.ID)
	after("box exited @_default", "network", "connect", network, box.ID)
	after("", "rm", box.ID)
	after("made created none", create(p.name)...)
	after("made created none @x", create(p.name+"x")...)
	after("made created none", "rm", p.name+"x-made")
}
