package main

import (
	"cmp"
	"context"
	"net"
	"os"
	"path/filepath"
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
func gatewayCase(_ context.Context, b bench) (benchCase, error) {
	// through loads the ports that the settings name, once start has put something behind them.
	through := func(start func(context.Context, *trial) error, ports ...string) contender {
		return func(ctx context.Context, t *trial) ([]float64, error) {
			settings, err := layOut(t)
			if err == nil {
				err = start(ctx, t)
			}
			var figures []float64
			for i := 0; i < len(ports) && err == nil; i++ {
				figures = append(figures, 0)
				figures[i], err = load(ctx, "http://127.0.0.1:"+settings[ports[i]], i > 0)
			}
			return figures, err
		}
	}
	backend := func(_ context.Context, t *trial) error {
		return t.spawn(t.dir, "nginx", "-e", "stderr", "-p", t.dir, "-c", "backend.conf")
	}
	return benchCase{
		rows: []row{
			{"HTTP with keep-alive", requestRate, shareOfPeer(0.8, "80%")},
			{"TCP in bulk", byteRate, shareOfFloor(0.5, "half of the floor")},
		},
		peerName: "Caddy",
		tutti: through(func(ctx context.Context, t *trial) error {
			_, err := t.tutti(b.tutti, filepath.Join(t.dir, "compose.yaml")).output(ctx, "up", "-d")
			return err
		}, "http", "tcp"),
		peer: through(func(ctx context.Context, t *trial) error {
			return cmp.Or(backend(ctx, t), t.spawn(t.dir, "env", "XDG_CONFIG_HOME="+t.dir, "XDG_DATA_HOME="+t.dir, "caddy", "run"))
		}, "http"),
		floor: through(backend, "backend", "backend"),
	}, needPrograms("nginx", "caddy", "wrk")
}

// layOut picks the trial's ports and writes its files, which nginx's worker may read as another user.
func layOut(t *trial) (map[string]string, error) {
	settings := map[string]string{"dir": t.dir}
	for _, name := range []string{"backend", "http", "tcp"} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		_, settings[name], _ = net.SplitHostPort(listener.Addr().String())
	}
	for name, template := range map[string]string{"backend.conf": backendConfig, "Caddyfile": caddyfile, "compose.yaml": gatewayStack} {
		content := os.Expand(template, func(key string) string { return settings[key] })
		if err := os.WriteFile(filepath.Join(t.dir, name), []byte(content), 0o644); err != nil {
			return nil, err
		}
	}
	big := filepath.Join(t.dir, "big")
	return settings, cmp.Or(os.WriteFile(big, make([]byte, 64<<20), 0o644), os.Chmod(big, 0o644), os.Chmod(t.dir, 0o755))
}

// load returns the requests a second through an address, or in bulk the bytes a second.
func load(ctx context.Context, url string, bulk bool) (float64, error) {
	starting, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := poll(starting, 10*time.Millisecond, func() error { return answers(starting, url) }); err != nil {
		return 0, err
	}
	if bulk {
		_, bytes, err := wrk(ctx, 4, url+"/big")
		return bytes, err
	}
	requests, _, err := wrk(ctx, 64, url+"/")
	return requests, err
}
