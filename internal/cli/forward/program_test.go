package forward

import (
	"net"
	"strings"
	"testing"

	"tutti/internal/core"
	"tutti/internal/host/home"
	"tutti/internal/server"
	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
	"tutti/internal/wire"
)

func TestAProgramKeepsItsPortsAndItsTunnelsStayClearOfThem(t *testing.T) {
	taken, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	busy := taken.Addr().(*net.TCPAddr).Port
	usual, _ := driver.FreePort(func(int) bool { return false })
	db, _ := driver.FreePort(func(int) bool { return false })
	detours := []stack.Detour{{Endpoint: "usual", Usual: usual}, {Endpoint: "moved", Usual: busy}, {Endpoint: "chosen", Usual: 80, Chosen: busy}}
	tunnels := map[string]wire.Tunnel{"db": {Service: "db", Port: db, Implied: true}, "twin": {Service: "twin", Port: usual, Implied: true}}

	dir := home.Dir(t.TempDir())
	run := func() (own, through map[string]int, warnings []string) {
		program := NewProgram(&server.Link{}, dir, "shop", "api", func(line string) { warnings = append(warnings, line) })
		own, err := program.Settle(detours)
		if err == nil {
			_, err = program.Environment(t.Context(), func(query core.EnvironmentQuery) (core.Environment, error) {
				through = map[string]int{"db": query.TunnelPorts["db"], "twin": query.TunnelPorts["twin"]}
				return core.Environment{Tunnels: tunnels}, nil
			})
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, listener := range program.ports.listeners {
			listener.Close()
		}
		return own, through, warnings
	}
	own, through, warnings := run()
	if own["usual"] != usual || own["chosen"] != busy || own["moved"] == busy || own["moved"] == 0 {
		t.Errorf("with %d free and %d taken, the program has %v", usual, busy, own)
	}
	if through["db"] != db || through["twin"] == usual || through["twin"] == 0 || len(warnings) != 1 || !strings.HasPrefix(warnings[0], "twin is on port") {
		t.Errorf("with %d free and %d the program's, the tunnels have %v, and say %q", db, usual, through, warnings)
	}
	if ownAgain, throughAgain, _ := run(); ownAgain["moved"] != own["moved"] || throughAgain["twin"] != through["twin"] {
		t.Errorf("%v and %v have become %v and %v", own, through, ownAgain, throughAgain)
	}
}
