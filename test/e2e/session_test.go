package e2e

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/term"
)

// onTerminal is tutti with a terminal for all three streams. What that shows arrives as stdout.
type onTerminal struct {
	*running
	keyboard, device *os.File
	drained          chan struct{}
}

func (p *project) startOnTerminal(args ...string) *onTerminal {
	p.t.Helper()
	keyboard, device, err := pty.Open()
	must(p.t, err)
	p.t.Cleanup(func() { _, _ = device.Close(), keyboard.Close() })
	must(p.t, pty.Setsize(keyboard, &pty.Winsize{Rows: 30, Cols: 100}))
	command := p.with("TERM=xterm").command("tutti", args...)
	command.Stdin, command.Stdout, command.Stderr = device, device, device
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	terminal := &onTerminal{p.startCommand(command), keyboard, device, make(chan struct{})}
	go func() {
		defer close(terminal.drained)
		_, _ = io.Copy(&terminal.stdout, keyboard) // a terminal reports its end as an error
	}()
	return terminal
}

func (r *onTerminal) press(keys string) {
	r.t.Helper()
	_, err := r.keyboard.WriteString(keys)
	must(r.t, err)
}

func (r *onTerminal) wait() result {
	r.t.Helper()
	r.running.wait()
	must(r.t, r.device.Close())
	<-r.drained
	return r.running.wait()
}

// mode describes the terminal's settings, such as whether it is raw.
func (r *onTerminal) mode() string {
	r.t.Helper()
	state, err := term.GetState(int(r.device.Fd()))
	must(r.t, err)
	return fmt.Sprint(*state)
}

func (p *project) pipeInto(input string, args ...string) result {
	p.t.Helper()
	command := p.command("tutti", args...)
	command.Stdin = strings.NewReader(input)
	return p.startCommand(command).wait()
}

func TestExecAndRunInAPipe(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(threeServices)
		p.run("up", "-d", "api")
		input := strings.Repeat("\x00\xff\r\n\x04line\n", 50_000)
		for _, command := range [][]string{{"exec"}, {"run", "--rm"}} {
			ended := p.pipeInto(input, append(command, "-e", "W=flag", "api", "sh", "-c", "cat; echo $V $W >&2; exit 42")...).exits(42)
			equal(t, command[0]+" passes bytes through", ended.stdout == input, true)
			equal(t, command[0]+"'s standard error", ended.stderr, "1 flag\n")
			if missing := p.try(append(command, "api", "no-such-program")...).says("no-such-program"); missing.code != 126 && missing.code != 127 {
				t.Errorf("want exit code 126 or 127: %s", missing)
			}
		}
		p.run("ps", "-a").omits("started by run")
		p.run("stop", "-t", "0", "api")
		p.try("exec", "api", "true").exits(1).says("is not running")
	})
}

func TestRunStartsOnlyDependencies(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(threeServices)
		equal(t, "the output", p.run("run", "--rm", "--no-deps", "api", "echo", "alone").stdout, "alone\n")
		equal(t, "the states with --no-deps", p.states(), "")

		run := p.start("run", "--rm", "api", "sh", "-c", "trap 'exit 3' TERM; echo trapped; while :; do sleep 0.1; done")
		run.awaitOutput("trapped\n")
		run.signal(syscall.SIGTERM).wait().exits(3)
		equal(t, "the states", p.states(), "db=ready")

		name := strings.TrimSpace(p.run("run", "-d", "api").stdout)
		p.run("ps").says(name, "started by run")
		p.run("down")
		p.run("ps", "-a").omits(name)
	})
}

func TestExecAndRunOnATerminal(t *testing.T) {
	underRace(t)
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(threeServices)
		p.run("up", "-d", "db")
		const script = `trap 'exit 7' INT; test -t 0 && read -r word && echo "heard $word"; while :; do stty size; sleep 0.1; done`
		untouched := p.startOnTerminal("version").mode()
		for _, command := range [][]string{{"exec"}, {"run", "--rm"}} {
			session := p.startOnTerminal(append(command, "db", "sh", "-c", "echo begun; "+script)...)
			session.awaitOutput("begun")
			session.press("hello\r")
			session.awaitOutput("heard hello")
			session.awaitOutput("30 100")
			must(t, pty.Setsize(session.keyboard, &pty.Winsize{Rows: 41, Cols: 123}))
			session.awaitOutput("41 123")
			session.press("\x03")
			session.running.wait().exits(7)
			equal(t, "the terminal's mode after "+command[0], session.mode(), untouched)
		}
		p.startOnTerminal("exec", "-T", "db", "sh", "-c", "echo plain").wait().exits(0).says("plain\r\n").omits("\r\r")
	})
}

var colourCode = regexp.MustCompile(`\x1b\[[0-9;]*m`)

func TestUpDrawsATreeOnlyOnATerminal(t *testing.T) {
	underRace(t)
	t.Parallel()
	p := newProject(t)
	p.compose(gatedService + `
		  front:
		    command: [$SERVER]
		    depends_on: {api: {condition: service_healthy}}
		    x-tutti: {process: true, endpoints: {http: {port_env: PORT}}, ready: {http: /}}`)
	up, piped := p.with("NO_COLOR=1").startOnTerminal("up", "-d"), p.start("up", "-d")
	up.awaitOutput("└ front")
	up.awaitOutput("waiting for api")
	piped.awaitOutput("front: waiting for api\n")
	p.write("open-1", "")
	drawn, plain := up.wait().exits(0), piped.wait().exits(0).omits("\x1b", "\r", "└")

	front := p.service("front")
	url := front.Endpoints["http"].URL
	equal(t, "the result in a pipe", strings.Join(strings.Fields(plain.stdout), " "), "front "+url+" front "+strings.Join(front.Names, " front "))
	drawn.says("\x1b[J", "✓ └ front", url)
	equal(t, "colour under NO_COLOR", colourCode.FindString(drawn.stdout), "")
	for _, command := range [][]string{{"up", "-d"}, {"ps"}, {"logs"}, {"why"}} {
		equal(t, "colour from "+command[0], colourCode.MatchString(p.startOnTerminal(command...).wait().exits(0).stdout), true)
		equal(t, "colour under NO_COLOR from "+command[0], colourCode.FindString(p.with("NO_COLOR=1").startOnTerminal(command...).wait().stdout), "")
	}
}

func TestControlCOnATerminalSparesTheDaemon(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(threeServices)
	up := p.startOnTerminal("up", "api")
	up.awaitOutput("revision 1")
	daemon := p.daemonPID()
	up.press("\x03")
	up.wait().exits(130)
	equal(t, "the states", p.states(), "api=stopped db=ready")
	equal(t, "the daemon", p.daemonPID(), daemon)
}
