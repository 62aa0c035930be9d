package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
)

// console is a service that answers each line, and exits with 7 at a SIGINT.
const console = `command: [sh, -c, 'trap "exit 7" INT; echo "begun on $$(tty)"; while read -r word; do echo "heard $$word, $$(stty size </dev/tty)"; done']`

// useAttachment takes a service that runs console with `tty` and `stdin_open`, and ends its run.
func (p *project) useAttachment(service string, meanwhile func()) {
	p.t.Helper()
	untouched := p.startOnTerminal("version").mode()
	first, second := p.startOnTerminal("attach", service), p.startOnTerminal("attach", "--detach-keys", "ctrl-x,q", service)
	first.awaitOutput("begun on /dev/")
	second.awaitOutput("begun on /dev/")
	meanwhile()
	// Sizes travel beside the keys, and from both clients, so the first one's is sent until it has arrived.
	awaitAnswer := func(want string) {
		eventually(p.t, func() error {
			must(p.t, first.Process.Signal(syscall.SIGWINCH))
			if first.press("hello\r"); !strings.Contains(first.stdout.String(), want) || !strings.Contains(second.stdout.String(), want) {
				return fmt.Errorf("not both have shown %q:\n%s\n%s", want, first.stdout.String(), second.stdout.String())
			}
			return nil
		})
	}
	awaitAnswer("heard hello, 30 100")
	must(p.t, pty.Setsize(first.keyboard, &pty.Winsize{Rows: 41, Cols: 123}))
	awaitAnswer("heard hello, 41 123")

	second.press("\x18")
	second.press("q")
	second.running.wait().exits(0)
	equal(p.t, "the terminal's mode after detaching", second.mode(), untouched)
	first.press("still\r")
	first.awaitOutput("heard still")
	first.press("\x03")
	first.running.wait().exits(7)
	equal(p.t, "the terminal's mode after the exit", first.mode(), untouched)
}

func TestAttachGivesTheKeyboard(t *testing.T) {
	underRace(t)
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
		services:
		  both: {<<: *base, ` + console + `, tty: true, stdin_open: true, x-tutti: {process: $HOST}}
		  piped: {<<: *base, ` + console + `, stdin_open: true, x-tutti: {process: $HOST}}`)
		p.run("up", "-d").omits("no effect")
		p.useAttachment("both", func() { p.run("daemon", "stop") })
		p.run("logs", "both").says("heard still")

		// The end of one client's input is not the end of the service's.
		for _, word := range []string{"one", "two"} {
			command := p.command("tutti", "attach", "--sig-proxy=false", "piped")
			command.Stdin = strings.NewReader(word + "\n")
			piped := p.startCommand(command)
			piped.awaitOutput("heard " + word)
			must(t, piped.Process.Signal(syscall.SIGTERM))
			piped.wait().exits(143).says("begun on not a tty", "heard one")
		}
		proxy := p.start("attach", "--no-stdin", "piped")
		proxy.awaitOutput("heard two")
		must(t, proxy.Process.Signal(syscall.SIGINT))
		proxy.wait().exits(7)
		p.try("attach", "--detach-keys", "ctrl-", "piped").exits(2).says("detach keys")
	})
}

func TestAProcessWithATerminalRestartsAndWaitsForNoClient(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
	services:
	  loud:
	    command: 'echo "on $$TERM, $$(stty size)"; read -r word; exec >/dev/null 2>&1 <&1; seq 200000 >/dev/tty; exit 3'
	    tty: true
	    stdin_open: true
	    restart: always
	    x-tutti: {process: true}
	  watcher: {command: [cat], tty: true, x-tutti: {process: true}}`)
	p.with("TERM=").run("up", "-d")
	stalled := p.startOnTerminal("attach", "loud")
	stalled.awaitOutput("on xterm, 24 80")
	must(t, stalled.Process.Signal(syscall.SIGSTOP))
	p.pipeInto("go\n", "attach", "loud").exits(3).says("\n200000\r\n")
	must(t, stalled.Process.Signal(syscall.SIGCONT))
	stalled.wait().exits(3).says("\n200000\r\n")

	eventually(t, func() error {
		if log := p.run("logs", "--tail", "1", "loud").stdout; !strings.Contains(log, "on xterm") {
			return fmt.Errorf("the next run has logged %q", log)
		}
		return nil
	})
	equal(t, "the watcher, whose input never ends", p.service("watcher").State, "running")
	p.run("stop")
	equal(t, "the host's processes", p.hostProcesses(), "")
}

func TestClusterAttach(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t).withManualsRole()
	p.compose(`
	services:
	  both: {image: busybox, stop_grace_period: 0s, ` + console + `, tty: true, stdin_open: true}`)
	p.run("up", "-d")
	p.useAttachment("both", func() {})
}
