package e2e

import (
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
)

// enginePlug stands between tutti and the engine, and can be pulled.
type enginePlug struct {
	t               *testing.T
	address, socket string
	mu              sync.Mutex
	open            []io.Closer
}

func (e *enginePlug) hold(c io.Closer) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.open = append(e.open, c)
}

func (e *enginePlug) plugIn() {
	listener, err := net.Listen("tcp", e.address)
	must(e.t, err)
	e.hold(listener)
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			e.hold(caller)
			engine, err := net.Dial("unix", e.socket)
			if err != nil {
				return
			}
			e.hold(engine)
			for _, ends := range [][2]net.Conn{{caller, engine}, {engine, caller}} {
				go func() {
					_, _ = io.Copy(ends[0], ends[1]) // it ends with either side
					ends[0].Close()
				}()
			}
		}
	}()
}

func (e *enginePlug) pull() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, c := range e.open {
		c.Close()
	}
	e.open = nil
}

func TestChaosUnknownIsNotAbsent(t *testing.T) {
	t.Parallel()
	needDocker(t)
	plug := &enginePlug{t: t, address: fmt.Sprint("127.0.0.1:", freePort(t)), socket: needEngineSocket(t)}
	plug.plugIn()
	t.Cleanup(plug.pull)
	p := newDockerProject(t)
	direct := p.with()
	p.env = []string{"DOCKER_HOST=tcp://" + plug.address}
	p.compose(`
		services:
		  kept: {image: busybox, init: true, command: [sleep, "600"], x-tutti: {heal: true}}
		  killed: {image: busybox, init: true, command: [sleep, "600"]}
		  host: {command: [sleep, "600"], x-tutti: {process: true}}`)
	p.run("up", "-d")
	kept, pid := p.idsOf("kept"), p.instance("host").PID

	plug.pull()
	p.awaitState("kept", "unknown")
	equal(t, "ok", p.status().OK, false)
	p.try("up", "-d").exits(1).says("cannot reach the Docker engine")
	p.try("logs", "kept").exits(1)
	p.run("down", "--dry-run").says("- remove host", "left alone: ", "and then fail: cannot reach the Docker engine").omits("remove kept", "network")
	p.run("restart", "host")
	if p.instance("host").PID == pid {
		t.Fatal("the host process was not restarted while the engine was away")
	}
	direct.other("docker", "kill", p.name+"-killed-1")

	plug.plugIn()
	p.awaitState("kept", "running")
	equal(t, "the container that was never gone", p.idsOf("kept"), kept)
	equal(t, "what happened meanwhile", p.awaitState("killed", "failed").Reason, "exited with code 137")
	equal(t, "healings", p.healings(), 0)
}
