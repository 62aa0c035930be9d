package main

import (
	"fmt"
	"log"
	"strings"
	"time"

	"tutti/internal/host/background"
)

// memory sums up the server's processes that run the folder's tutti, or a copy that a container has mounted from it.
func (s *server) memory() (f footprint, listed string) {
	const script = `for p in /proc/[0-9]*; do
		case $(readlink $p/exe) in */tutti) ;; *) continue;; esac
		grep -qsF %s/ $p/maps $p/mountinfo || continue
		echo $(awk '/^Pss(_Anon)?:/ {print $2}' $p/smaps_rollup) $(tr '\0' ' ' <$p/cmdline)
	done`
	listed = s.run(fmt.Sprintf(script, s.folder))
	for line := range strings.Lines(listed) {
		var memory, anonymous float64
		must(fmt.Sscan(line, &memory, &anonymous))
		f.memory, f.anonymous = f.memory+1024*memory, f.anonymous+1024*anonymous
	}
	expect(strings.Contains(listed, "tutti daemon"), "the daemon is not among the server's processes:\n%s", listed)
	return f, listed
}

// freePorts returns the first of two ports on which nothing listens, below those that tutti and the system pick.
func (s *server) freePorts() int {
	taken := s.run("cat /proc/net/tcp*")
	for port := 18600; ; port += 2 {
		if !strings.Contains(taken, fmt.Sprintf(":%04X ", port)) && !strings.Contains(taken, fmt.Sprintf(":%04X ", port+1)) {
			return port
		}
	}
}

// idleServerCase leaves twenty stacks alone, each with a public name.
func idleServerCase(setup *trial) benchCase {
	// The engine's first verdict on each container comes 30 s after its start, and is the last of the work.
	const stacks, settling, window = 20, 50 * time.Second, 70 * time.Second
	setup.needServer()
	small := itself.atMost(40*mebibyte, "40 MiB")
	return benchCase{
		rows:       []row{{"all of tutti's processes on a server with 20 stacks: memory (PSS)", mebibytes, small}, {"its anonymous part", mebibytes, small}},
		mostRounds: 1,
		tutti: func(t *trial) []float64 {
			s := t.server()
			const service = `services:
  web:
    image: busybox
    init: true
    command: [httpd, -f, -h, /etc]
    healthcheck: {test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1/hostname"]}
    x-tutti: {endpoints: {http: {port: 80}}}
`
			port := s.freePorts()
			listen := fmt.Sprintf("listen: {http: %d, https: %d}", port, port+1)
			host := func(i int) string { return fmt.Sprintf("s%d.%s.lab.test", i, t.name) }
			var files []string
			for i := range stacks {
				files = append(files, t.write(fmt.Sprintf("s%d/compose.yaml", i), service+s.target(listen, "expose: {web: {host: "+host(i)+", tls: off}}")))
			}
			for i, project := range s.tutti(files...) {
				project.run("up", "-d")
				expectAnswer(t.ctx, fmt.Sprintf("http://%s:%d/hostname", host(i), port))
			}
			check(background.Sleep(t.ctx, settling))
			// The window holds a whole period of the checks, and of the processes' own tidying.
			var most footprint
			var listed string
			for end := time.Now().Add(window); time.Now().Before(end); check(background.Sleep(t.ctx, 5*time.Second)) {
				now, processes := s.memory()
				if most.anonymous = max(most.anonymous, now.anonymous); now.memory > most.memory {
					most.memory, listed = now.memory, processes
				}
			}
			log.Printf("PSS and its anonymous part, in KiB:\n%s", listed)
			return []float64{most.memory, most.anonymous}
		},
	}
}
