package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"tutti/internal/host/background"
)

// shape is a stack with a web server, a service that reads its input, a chain of dependencies and a service with replicas.
type shape struct{ chain, replicas int }

func (s shape) containers() int { return 2 + s.chain + s.replicas }

func (s shape) file() string {
	file := fmt.Sprintf(`x-idle: &idle {image: busybox, init: true, command: [sh, -c, "seq 100; exec sleep 9999"]}
volumes: {data: {}}
services:
  web: {<<: *idle, command: [httpd, -f, -h, /etc], ports: ["127.0.0.1::80"], volumes: ["data:/data"]}
  reader: {image: busybox, stdin_open: true, command: [sh, -c, "trap 'exit 0' TERM; read line"]}
  worker: {<<: *idle, scale: %d, environment: {VERSION: "${VERSION:-1}"}}
  link0: *idle
`, s.replicas)
	for i := 1; i < s.chain; i++ {
		file += fmt.Sprintf("  link%d: {<<: *idle, depends_on: [link%d]}\n", i, i-1)
	}
	return file
}

// session is one tool at work on its own copy of a stack.
type session struct {
	*trial
	shape
	project tool
}

// step is a row of the table, and the work that gives its figure.
type step struct {
	work   string
	target target
	run    func(session) float64
}

var (
	twiceAsFast = timesAsFast.atLeast(2, "twice as fast")
	// onceReady allows for the time that an instance with no check must stay up, which Compose does not wait for.
	onceReady = comparison{format("%+.3f s", 1), overPeer.of}.atMost(0.5, "at most 0.5 s more")
)

// changes times a command once, and then counts the containers in some state.
func changes(state string, count func(shape) int, line string) func(session) float64 {
	return func(s session) float64 {
		took := s.project.time(strings.Fields(line)...)
		s.expectContainers(state, count(s.shape))
		return took
	}
}

// reads gives the median of a few runs of a command, whose output must hold some text.
func reads(line, want string) func(session) float64 {
	return func(s session) float64 { return s.medianOf(3, want, strings.Fields(line)...) }
}

func (s session) medianOf(runs int, want string, args ...string) float64 {
	var times []float64
	for range runs {
		began := time.Now()
		out := s.project.run(args...)
		times = append(times, time.Since(began).Seconds())
		expect(strings.Contains(out, want), "%v has not printed %q:\n%s", args, want, out)
	}
	return median(times)
}

func (s session) idsOf(filters ...string) []string {
	args := []string{"docker", "ps", "-aq", "--filter", "label=com.docker.compose.project=" + s.name}
	for _, filter := range filters {
		args = append(args, "--filter", filter)
	}
	return strings.Fields(s.run(args...))
}

// expectContainers takes "" for any state. An engine lists a container that was killed as running for a moment longer.
func (s session) expectContainers(state string, want int) {
	var filters []string
	if state != "" {
		filters = []string{"status=" + state}
	}
	got := len(s.idsOf(filters...))
	for deadline := time.Now().Add(10 * time.Second); got != want && state == "exited" && time.Now().Before(deadline); {
		got = len(s.idsOf(filters...))
	}
	expect(got == want, "%d containers are in the state %q, not %d", got, state, want)
}

func (s session) reader() string { return s.name + "-reader-1" }

func (s session) update() float64 {
	const workers = "label=com.docker.compose.service=worker"
	before := s.idsOf(workers)
	s.env = append(s.env, "VERSION=2")
	took := changes("running", shape.containers, "up -d")(s)
	expect(!slices.ContainsFunc(s.idsOf(workers), func(id string) bool { return slices.Contains(before, id) }), "a replica was not replaced")
	return took
}

// scale adds a replica, and takes it away again.
func (s session) scale() float64 {
	to := func(replicas int) float64 {
		took := s.project.time("scale", "worker="+strconv.Itoa(replicas))
		s.expectContainers("running", s.containers()+replicas-s.replicas)
		return took
	}
	return to(s.replicas+1) + to(s.replicas)
}

// attach ends when the reader has had its line.
func (s session) attach() float64 {
	command, began := s.project.command("attach", "reader"), time.Now()
	input := must(command.StdinPipe())
	must(input.Write([]byte("a line\n")))
	output(command)
	took := time.Since(began).Seconds()
	s.run("docker", "wait", s.reader())
	s.run("docker", "start", s.reader())
	return took
}

// wait is timed from the signal that ends the reader.
func (s session) wait() float64 {
	command := s.project.command("wait", "reader")
	check(command.Start(), background.Sleep(s.ctx, time.Second/2))
	began := time.Now()
	s.run("docker", "kill", "--signal", "TERM", s.reader())
	check(command.Wait())
	took := time.Since(began).Seconds()
	s.run("docker", "start", s.reader())
	return took
}

func (s session) commit() float64 {
	took := s.project.time("commit", "web", s.name)
	s.run("docker", "rmi", s.name)
	return took
}

func (s session) events() float64 {
	stamp := func(t time.Time) string { return t.Format(time.RFC3339Nano) }
	began := time.Now()
	out, _ := s.project.command("events", "--json", "--since", stamp(began.Add(-time.Minute)), "--until", stamp(began)).Output() // Compose fails at the range's end
	took := time.Since(began).Seconds()
	expect(strings.Contains(string(out), `"start"`), "no start is among the events:\n%s", out)
	return took
}

func none(shape) int { return 0 }

// everyCommand is a stack's life. Each step leaves it as the next one needs it.
var everyCommand = []step{
	{"`up -d` from nothing", onceReady, changes("running", shape.containers, "up -d")},
	{"`events` of the last minute", noSlower, session.events},
	{"`up -d` with nothing to do", twiceAsFast, reads("up -d", "")},
	{"`ps`", twiceAsFast, reads("ps", "-web-1")},
	{"`ls`", twiceAsFast, reads("ls", "bench")},
	{"`config`", twiceAsFast, reads("config", "httpd")},
	{"`port`", twiceAsFast, reads("port web 80", "127.0.0.1:")},
	{"`images`", twiceAsFast, reads("images", "busybox")},
	{"`version`", noSlower, reads("version", "")},
	{"`volumes`", noSlower, reads("volumes", "_data")},
	{"`top`", noSlower, func(s session) float64 { return s.medianOf(1, "httpd", "top") }},
	{"`logs --tail 10`", noSlower, reads("logs --tail 10", "| 100")},
	{"`stats --no-stream`", noSlower, func(s session) float64 { return s.medianOf(1, "web-1", "stats", "--no-stream") }},
	{"`exec`", noSlower, reads("exec -T web echo here", "here")},
	{"`run --rm`", noSlower, func(s session) float64 { return s.medianOf(1, "here", "run", "--rm", "-T", "link0", "echo", "here") }},
	{"`cp`", noSlower, func(s session) float64 {
		return s.medianOf(3, "", "cp", "web:/etc/hosts", filepath.Join(s.dir, "hosts"))
	}},
	{"`export`", noSlower, func(s session) float64 { return s.project.time("export", "-o", filepath.Join(s.dir, "web.tar"), "web") }},
	{"`commit`", noSlower, session.commit},
	{"`attach`", noSlower, session.attach},
	{"`wait`", noSlower, session.wait},
	{"`pause`", noSlower, changes("paused", shape.containers, "pause")},
	{"`unpause`", noSlower, changes("running", shape.containers, "unpause")},
	{"`up -d` that replaces the replicas", onceReady, session.update},
	{"`scale` up by one, and down", onceReady, session.scale},
	{"`restart`", onceReady, changes("running", shape.containers, "restart")},
	{"`stop`", noSlower, changes("running", none, "stop")},
	{"`start`", onceReady, changes("running", shape.containers, "start")},
	{"`kill`", noSlower, changes("exited", shape.containers, "kill")},
	{"`rm -f`", noSlower, changes("", none, "rm -f")},
	{"`create`", noSlower, changes("created", shape.containers, "create")},
	{"`down`", noSlower, func(s session) float64 {
		s.run(append([]string{"docker", "start"}, s.idsOf()...)...)
		return changes("", none, "down")(s)
	}},
}

// commandsCase runs every command on a stack of some shape.
func commandsCase(of shape) func(*trial) benchCase {
	return func(setup *trial) benchCase {
		setup.needImage("busybox")
		compose, name := setup.needCompose()
		play := func(t *trial, project tool) (figures []float64) {
			for _, step := range everyCommand {
				err := try(func() { figures = append(figures, step.run(session{t, of, project})) })
				expect(err == nil, "%s: %w", step.work, err)
			}
			return figures
		}
		c := benchCase{
			peerName: name,
			tutti:    func(t *trial) []float64 { return play(t, t.tutti(t.write("compose.yaml", of.file()))) },
			peer:     func(t *trial) []float64 { return play(t, t.project(t.write("compose.yaml", of.file()), compose...)) },
		}
		for _, step := range everyCommand {
			c.rows = append(c.rows, row{step.work, seconds, step.target})
		}
		return c
	}
}
