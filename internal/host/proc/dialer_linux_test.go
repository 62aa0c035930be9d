package proc

import (
	"maps"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"testing"
	"time"
)

func TestAChildThatInheritedASocketIsNotItsDialer(t *testing.T) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := net.DialTCP("tcp4", nil, listener.Addr().(*net.TCPAddr))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	socket, err := conn.File()
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	child := exec.CommandContext(t.Context(), "sleep", "600")
	child.ExtraFiles = []*os.File{socket}
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = child.Wait() }) // it is killed when the test ends

	connection := Connection{From: netip.MustParseAddrPort(conn.LocalAddr().String()), To: netip.MustParseAddrPort(conn.RemoteAddr().String())}
	if found := maps.Collect(Dialers([]Connection{connection}, []int{child.Process.Pid}, time.Now().Add(time.Minute))); found[0] != os.Getpid() {
		t.Errorf("found %v; this is %d, and its child %d", found, os.Getpid(), child.Process.Pid)
	}
}
