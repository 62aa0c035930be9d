// Package relay stands between ssh and a server, for the tests and the benchmark. It counts the bytes, and on request
// delays them, cuts the link or goes silent. It touches only the connections that are made through it.
package relay

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Relay carries the connections of the ssh that is on its Path.
type Relay struct {
	dir, server  string
	listener     net.Listener
	bytes, delay atomic.Int64
	links        sync.Map
}

// link is one connection. While it is silent it carries nothing, not even the end of either side.
type link struct {
	near, far net.Conn
	silent    atomic.Bool
}

// Start makes a relay to a destination of ssh's, and keeps its files in dir.
func Start(destination, dir string) (*Relay, error) {
	ssh, err := exec.LookPath("ssh")
	if err != nil {
		return nil, err
	}
	printed, err := exec.Command(ssh, "-G", "-T", "--", destination).Output()
	if err != nil {
		return nil, fmt.Errorf("ssh -G %s: %w", destination, err)
	}
	settings := map[string]string{}
	for line := range strings.Lines(string(printed)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		settings[key] = value
	}
	host, port := settings["hostname"], settings["port"]
	r := &Relay{dir: dir, server: net.JoinHostPort(host, port)}
	if r.listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return nil, err
	}
	if port != "22" {
		host = "[" + host + "]:" + port
	}
	script := fmt.Sprintf("#!/bin/sh\necho $$ >'%s'\nexec '%s' -o HostName=127.0.0.1 -o Port=%d -o 'HostKeyAlias=%s' -o ControlPath=none \"$@\"\n",
		filepath.Join(dir, "pid"), ssh, r.listener.Addr().(*net.TCPAddr).Port, cmp.Or(settings["hostkeyalias"], host))
	if err := cmp.Or(os.MkdirAll(dir, 0o700), writeProgram(r.Program(), script)); err != nil {
		return nil, errors.Join(err, r.listener.Close())
	}
	go r.accept()
	return r, nil
}

// writeProgram leaves the writing to a child. A file that this process had open would be busy for as long as a fork of
// another goroutine's had it too.
func writeProgram(path, content string) error {
	return exec.Command("/bin/sh", "-c", `printf %s "$1" >"$0" && chmod 700 "$0"`, path, content).Run()
}

// Program is an ssh that goes through the relay.
func (r *Relay) Program() string { return filepath.Join(r.dir, "ssh") }

// Path is the variable that puts Program in the place of ssh.
func (r *Relay) Path() string {
	return "PATH=" + r.dir + string(filepath.ListSeparator) + os.Getenv("PATH")
}

// LastSSH returns the process id of the latest run of Program, or 0.
func (r *Relay) LastSSH() int {
	written, _ := os.ReadFile(filepath.Join(r.dir, "pid"))
	pid, _ := strconv.Atoi(strings.TrimSpace(string(written)))
	return pid
}

// Bytes counts what has crossed so far, both ways.
func (r *Relay) Bytes() int64 { return r.bytes.Load() }

// Delay sets how long a byte takes, each way.
func (r *Relay) Delay(delay time.Duration) { r.delay.Store(int64(delay)) }

// Cut closes the connections that are open, and reports whether there was one. Later ones work.
func (r *Relay) Cut() bool { return r.each(r.end) }

// Silence has the connections that are open lose everything until Cut, and reports whether there was one.
func (r *Relay) Silence() bool { return r.each(func(l *link) { l.silent.Store(true) }) }

// Close ends the relay and its connections.
func (r *Relay) Close() {
	r.listener.Close()
	r.Cut()
}

func (r *Relay) each(visit func(*link)) (found bool) {
	for l := range r.links.Range {
		visit(l.(*link))
		found = true
	}
	return found
}

func (r *Relay) end(l *link) {
	r.links.Delete(l)
	l.near.Close()
	l.far.Close()
}

func (r *Relay) accept() {
	for {
		near, err := r.listener.Accept()
		if err != nil {
			return
		}
		go r.serve(near)
	}
}

func (r *Relay) serve(near net.Conn) {
	far, err := net.Dial("tcp", r.server)
	if err != nil {
		near.Close()
		return
	}
	l := &link{near: near, far: far}
	r.links.Store(l, nil)
	var both sync.WaitGroup
	both.Go(func() { r.carry(l, far, near) })
	r.carry(l, near, far)
	if both.Wait(); !l.silent.Load() {
		r.end(l)
	}
}

// carry reads ahead of what it delivers, so that a delay is paid once for a flight of packets, and not for each.
func (r *Relay) carry(l *link, to, from net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	flight := make(chan packet, 64)
	go func() {
		defer close(flight)
		for buffer := make([]byte, 256<<10); ; {
			n, err := from.Read(buffer)
			flight <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(time.Duration(r.delay.Load()))}
			if err != nil {
				return
			}
		}
	}()
	for p := range flight {
		if time.Sleep(time.Until(p.due)); !l.silent.Load() {
			n, _ := to.Write(p.data) // the other direction finds that side gone
			r.bytes.Add(int64(n))
		}
	}
	if !l.silent.Load() {
		_ = to.(*net.TCPConn).CloseWrite() // it may have gone
	}
}
