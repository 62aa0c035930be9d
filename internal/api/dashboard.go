package api

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"tutti/internal/host/home"
	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/driver"
)

// Shell is what a command would have brought along, for the callers on the port, who bring nothing.
type Shell struct {
	Env        proc.Env           `json:"env"`
	Connection *target.Connection `json:"connection,omitempty"`
}

// DashboardRequest is what `tutti ui` asks for. What it leaves empty stays as it is.
type DashboardRequest struct {
	Shell
	// Address is HOST:PORT, where port 0 means any. Hosts are the names that it may be called by, beside addresses.
	Address string   `json:"address,omitempty"`
	Hosts   []string `json:"hosts,omitempty"`
}

// Dashboard says where the port is.
type Dashboard struct {
	Address string `json:"address"`
	Token   string `json:"token"`
	// Ticket opens the page once, so that it can stand on a browser's command line.
	Ticket string `json:"ticket"`
}

type closure struct {
	Stopped bool `json:"stopped"`
}

// settings are stored, so that a page finds the next daemon where it lost this one.
type settings struct {
	DashboardRequest
	Token string `json:"token"`
}

type dashboard struct {
	switching sync.Mutex
	port      atomic.Pointer[port]
	shell     atomic.Pointer[Shell]
}

func (s *server) caller() Shell {
	if shell := s.shell.Load(); shell != nil {
		return *shell
	}
	return Shell{Env: os.Environ()}
}

func (s *server) storedSettings() (stored settings, err error) {
	data, err := os.ReadFile(s.home.Dashboard())
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if err != nil || stored.Token == "" || stored.Address == "" {
		return settings{}, cmp.Or(err, errors.New("it has no token or address"))
	}
	return stored, nil
}

// reopenDashboard listens again where the last daemon did.
func (s *server) reopenDashboard() {
	stored, err := s.storedSettings()
	var listener net.Listener
	if err == nil {
		listener, err = net.Listen("tcp", stored.Address)
	}
	if err == nil {
		s.shell.Store(&stored.Shell)
		s.port.Store(s.servePort(listener, stored))
	} else if !errors.Is(err, fs.ErrNotExist) {
		slog.Warn("cannot open the dashboard again; `tutti ui` does so", "error", err)
	}
}

func (s *server) openDashboard(request DashboardRequest) (Dashboard, error) {
	s.switching.Lock()
	defer s.switching.Unlock()
	old := s.port.Load()
	next, _ := s.storedSettings() // one that cannot be read is replaced
	if old != nil {
		next = old.settings
	}
	next.Token = cmp.Or(next.Token, rand.Text())
	next.Shell = Shell{request.Env.StorableForClusters(), request.Connection}
	if request.Hosts != nil || request.Address != "" {
		next.Hosts = request.Hosts
	}
	wanted := samePort(cmp.Or(request.Address, next.Address, "127.0.0.1:0"), next.Address)
	var listener net.Listener
	if old == nil || wanted != old.Address || !slices.Equal(next.Hosts, old.Hosts) {
		var err error
		if listener, err = s.listenInstead(old, wanted, request.Address == ""); err != nil {
			return Dashboard{}, err
		}
		host, _, _ := net.SplitHostPort(wanted)
		next.Address = net.JoinHostPort(host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	if s.shell.Store(&request.Shell); listener != nil {
		s.port.Store(s.servePort(listener, next))
	}
	s.watching.Restart()
	data, _ := json.Marshal(next) // plain data always marshals
	err := home.ReplaceFile(s.home.Dashboard(), data)
	return Dashboard{Address: next.Address, Token: next.Token, Ticket: s.port.Load().gate.Ticket()}, s.home.Explain(err)
}

// samePort keeps the earlier port where any will do, so that bookmarks last.
func samePort(address, earlier string) string {
	host, number, _ := net.SplitHostPort(address)
	if _, before, err := net.SplitHostPort(earlier); number == "0" && err == nil {
		return net.JoinHostPort(host, before)
	}
	return address
}

// listenInstead closes the old port for a new one, or else leaves it open. With anyPort, one that is taken gives way.
func (s *server) listenInstead(old *port, address string, anyPort bool) (listener net.Listener, err error) {
	old.close()
	host, number, _ := net.SplitHostPort(address)
	if number != "0" {
		listener, err = net.Listen("tcp", address)
	}
	if number == "0" || err != nil && anyPort {
		free, _ := driver.FreePort(func(int) bool { return false }) // with 0, the system picks
		listener, err = net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(free)))
	}
	if err == nil {
		return listener, nil
	}
	if s.port.Store(nil); old != nil {
		if again, err := net.Listen("tcp", old.Address); err == nil {
			s.port.Store(s.servePort(again, old.settings))
		}
	}
	return nil, stack.Invalidf("the dashboard cannot %v; choose another address with --listen", err)
}

func (s *server) closeDashboard() (closure, error) {
	s.switching.Lock()
	defer s.switching.Unlock()
	if err := os.Remove(s.home.Dashboard()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return closure{}, err
	}
	old := s.port.Swap(nil)
	old.close()
	s.shell.Store(nil)
	return closure{old != nil}, nil
}
