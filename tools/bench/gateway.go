package main

import (
	"context"
	"math"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// In these files, ${...} stands for a setting of the trial.
const (
	backendConfig = `pid backend.pid; worker_processes 1; daemon off; error_log stderr;
		events { worker_connections 4096; }
		http { access_log off; keepalive_requests 100000000; sendfile on;
			client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
			server { listen 127.0.0.1:${backend}; location / { return 200 "hello, world\n"; } location /big { root ${dir}; } } }`
	caddyfile = `{
	admin off
	auto_https off
	log {
		output discard
	}
}
:${http} {
	bind 127.0.0.1
	reverse_proxy 127.0.0.1:${backend} {
		transport http {
			keepalive_idle_conns_per_host 256
		}
	}
}
`
	gatewayStack = `
services:
  backend:
    command: [nginx, -e, stderr, -p, "${dir}", -c, backend.conf]
    x-tutti:
      process: true
      endpoints:
        http: {port: ${backend}, publish: ${http}}
        bulk: {port: ${backend}, publish: ${tcp}, protocol: tcp}
      ready: {http: /, endpoint: http}
`
)

// gatewayCase has the gateway and Caddy stand in front of the same nginx. Caddy does not relay plain TCP.
func gatewayCase(*trial) benchCase {
	needPrograms("nginx", "caddy", "wrk")
	startBackend := func(t *trial) {
		t.spawn(t.dir, t.tool("nginx").command("-e", "stderr", "-p", t.dir, "-c", "backend.conf"))
	}
	return benchCase{
		rows: []row{
			{"HTTP with keep-alive", requestRate, shareOfPeer.atLeast(0.8, "80%")},
			{"TCP in bulk", byteRate, shareOfFloor.atLeast(0.5, "half of the floor")},
		},
		peerName: "Caddy",
		tutti: func(t *trial) []float64 {
			ports := layOut(t)
			t.tutti(filepath.Join(t.dir, "compose.yaml")).run("up", "-d")
			return []float64{t.wrk(ports["http"], "/", 64).requests, t.wrk(ports["tcp"], "/big", 4).bytes}
		},
		peer: func(t *trial) []float64 {
			ports := layOut(t)
			startBackend(t)
			t.env = append(t.env, "XDG_CONFIG_HOME="+t.dir, "XDG_DATA_HOME="+t.dir)
			t.spawn(t.dir, t.tool("caddy").command("run"))
			return []float64{t.wrk(ports["http"], "/", 64).requests}
		},
		floor: func(t *trial) []float64 {
			ports := layOut(t)
			startBackend(t)
			return []float64{t.wrk(ports["backend"], "/", 64).requests, t.wrk(ports["backend"], "/big", 4).bytes}
		},
	}
}

// layOut picks the trial's ports and writes its files, of which nginx's worker may read one as another user.
func layOut(t *trial) map[string]string {
	settings := freePorts("backend", "http", "tcp")
	settings["dir"] = t.dir
	for name, template := range map[string]string{"backend.conf": backendConfig, "Caddyfile": caddyfile, "compose.yaml": gatewayStack} {
		t.write(name, os.Expand(template, func(key string) string { return settings[key] }))
	}
	big := t.write("big", "") // not built in memory: a child's peak memory starts from its parent's, and later cases read that
	check(os.Truncate(big, 64*mebibyte), os.Chmod(big, 0o644), os.Chmod(t.dir, 0o755))
	return settings
}

func freePorts(names ...string) map[string]string {
	ports := map[string]string{}
	for _, name := range names {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		defer listener.Close()
		_, ports[name], _ = net.SplitHostPort(listener.Addr().String())
	}
	return ports
}

type perSecond struct{ requests, bytes float64 }

// wrk loads a port for three seconds, once it answers.
func (t *trial) wrk(port, path string, connections int) perSecond {
	server := "http://127.0.0.1:" + port
	starting, cancel := context.WithTimeout(t.ctx, 10*time.Second)
	defer cancel()
	poll(starting, 10*time.Millisecond, func() { expectAnswer(starting, server) })
	return parseWrk(t.run("wrk", "-t1", "-c"+strconv.Itoa(connections), "-d3s", "--timeout", "10s", server+path))
}

var wrkRates = regexp.MustCompile(`Requests/sec:\s+([\d.]+)\s+Transfer/sec:\s+([\d.]+)([KMGT]?B)`)

// parseWrk refuses a run with errors, since failing is faster than working.
func parseWrk(report string) perSecond {
	match := wrkRates.FindStringSubmatch(report)
	expect(match != nil && !strings.Contains(report, "Non-2xx") && !strings.Contains(report, "Socket errors"), "wrk did not run cleanly:\n%s", report)
	unit := math.Pow(1024, float64(strings.IndexByte("BKMGT", match[3][0])))
	return perSecond{must(strconv.ParseFloat(match[1], 64)), unit * must(strconv.ParseFloat(match[2], 64))}
}
