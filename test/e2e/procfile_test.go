package e2e

import (
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"testing"
)

func TestAProcfileRunsAsHostProcesses(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	port := freePort(t)
	p.write(".env", fmt.Sprintf("PORT=%d\nWORD=pa$s\n", port))
	p.write("Procfile", "release: touch released\nweb: sleep 1; exec "+filepath.Join(binDir, "server")+"\nworker: echo $PS $PORT $WORD > $PS.tmp; mv $PS.tmp $PS; exec sleep 600\n")
	p.with("WORD=shell").run("up", "-d", "--scale", "worker=2").says("127.0.0.1:" + strconv.Itoa(port))
	connection, err := net.Dial("tcp", "127.0.0.1:"+strconv.Itoa(port)) // although it was idle at first
	must(t, err)
	must(t, connection.Close())
	equal(t, "the second worker", p.awaitFile("worker.2"), fmt.Sprintf("worker.2 %d pa$s", port+101))
	equal(t, "released by up", p.exists("released"), false)
	p.run("run", "release")
	equal(t, "released", p.exists("released"), true)
	p.run("down")
}
