// Package server joins a command on a laptop to the tutti on a server, over one connection of the user's ssh.
//
// On the server a short shell script starts the agent, `tutti agent`, or first takes a copy of tutti. The agent greets the
// laptop, and then carries streams to the server's daemon, engine and loopback ports, and answers the few calls that are
// its own. It lives as long as the command, and does none of a stack's work, so losing it loses nothing. It opens ports
// only for an interception, on loopback.
package server

import (
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"tutti/internal/host/proc"
	"tutti/internal/target"
)

// AgentCommand, helloMark, upgradeLine, ExitToUpgrade and Hello.Build are how any two versions meet, and must not change.
const (
	AgentCommand = "agent"
	helloMark    = "tutti-hello "
	upgradeLine  = "upgrade\n"
	// ExitToUpgrade is the code with which the agent makes way for another version.
	ExitToUpgrade = 75
)

// protocol is raised when one side could no longer work with an earlier other side, be it the agent or the daemon's API.
const protocol = 1

// Hello is what the agent says first. It holds all that a command must know before its first request.
type Hello struct {
	Build Build `json:"build"`
	// Home is tutti's state folder, and Env the environment that a command has on the server.
	Home string   `json:"home"`
	Env  proc.Env `json:"env"`
	// Stamp is what a client of the daemon says of its binary.
	Stamp int64 `json:"stamp"`
	// Engine is nil if EngineError says why.
	Engine      *target.Connection `json:"engine,omitempty"`
	EngineError string             `json:"engine_error,omitempty"`
	// Warnings are what the daemon has done unasked, and Unseen the operations whose commands were cut off.
	Warnings []string `json:"warnings,omitempty"`
	Unseen   []Unseen `json:"unseen,omitempty"`
}

// Each stream begins with a line that says where it goes: one of these words, and for all but the first two an address.
const (
	toAgent  = "agent"
	toDaemon = "daemon"
	toUnix   = "unix"
	toTCP    = "tcp"
	// toProgram goes the other way, to the program that has intercepted an endpoint.
	toProgram = "program"
	// toAbort closes what is behind another stream, whose reader has gone.
	toAbort = "abort"
)

const pingInterval = 5 * time.Second

// session is the streams of one connection.
type session struct {
	*yamux.Session
	pipe *pipe
	// behind holds how to close what each accepted stream is joined to, by the stream's id.
	behind sync.Map
}

// pipe is ssh's standard streams, as either side has them.
type pipe struct {
	io.Reader
	io.WriteCloser
	heard atomic.Bool
}

func (p *pipe) Read(buffer []byte) (int, error) {
	n, err := p.Reader.Read(buffer)
	p.heard.Store(true)
	return n, err
}

// doubt is how long the other side may be silent before it has probably gone.
const doubt = 2 * pingInterval

// newSession ends the session once the other side has been silent for a time. It calls doubted, if that is set, sooner.
func newSession(side func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error), in io.Reader, out io.WriteCloser, silence time.Duration, doubted func()) (*session, error) {
	config := yamux.DefaultConfig()
	// On a slow link an answer waits behind megabytes of an upload, so no single one has a deadline.
	config.EnableKeepAlive, config.ConnectionWriteTimeout, config.StreamOpenTimeout, config.StreamCloseTimeout = false, 24*time.Hour, 0, 0
	config.MaxStreamWindowSize, config.LogOutput = 16<<20, io.Discard
	s := &session{pipe: &pipe{Reader: in, WriteCloser: out}}
	var err error
	if s.Session, err = side(s.pipe, config); err == nil {
		go s.watch(int(silence/pingInterval), doubted)
	}
	return s, err
}

// watch counts ticks and not time, so that a process that was suspended does not blame the other side.
func (s *session) watch(limit int, doubted func()) {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for silent := 0; silent < limit; silent++ {
		select {
		case <-s.CloseChan():
			return
		case <-ticker.C:
		}
		if s.pipe.heard.Swap(false) {
			silent = -1
		} else if silent+1 == int(doubt/pingInterval) && doubted != nil {
			doubted()
		}
		go func() { _, _ = s.Ping() }() // whatever comes back counts
	}
	s.Close()
}
