package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// In these files, ${...} stands for a setting of the trial.
const (
	nginxMain = `worker_processes 1; daemon off; error_log stderr;
		events { worker_connections 4096; }`
	nginxHTTP = `access_log off; keepalive_requests 100000000;
		client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;`

	backendConfig = `pid backend.pid; ` + nginxMain + `
		http { ` + nginxHTTP + ` sendfile on;
			server { listen 127.0.0.1:${backend}; location / { return 200 "hello, world\n"; } location /big { root ${dir}; } } }`
	proxyConfig = `${module} pid proxy.pid; ` + nginxMain + `
		http { ` + nginxHTTP + `
			upstream backend { server 127.0.0.1:${backend}; keepalive 128; keepalive_requests 100000000; }
			server { listen 127.0.0.1:${http};
				location / { proxy_pass http://backend; proxy_http_version 1.1; proxy_set_header Connection ""; } } }
		stream { server { listen 127.0.0.1:${tcp}; proxy_pass 127.0.0.1:${backend}; } }`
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

func gatewayCase(ctx context.Context, b bench) (benchCase, error) {
	if err := needPrograms("nginx", "wrk"); err != nil {
		return benchCase{}, err
	}
	module, err := streamModule(ctx)
	// through loads the ports that two settings name, once start has put something behind them.
	through := func(http, tcp string, start func(context.Context, *trial) error) contender {
		return func(ctx context.Context, t *trial) ([]float64, error) {
			settings, err := layOut(t, module)
			if err != nil {
				return nil, err
			}
			if err := start(ctx, t); err != nil {
				return nil, err
			}
			return load(ctx, "http://127.0.0.1:"+settings[http], "http://127.0.0.1:"+settings[tcp])
		}
	}
	nginx := func(t *trial, config string) error {
		return t.spawn(t.dir, "nginx", "-e", "stderr", "-p", t.dir, "-c", config)
	}
	return benchCase{
		rows: []row{
			{"HTTP with keep-alive", requestRate, shareOfPeer(1.0/3, "a third")},
			{"TCP in bulk", byteRate, shareOfPeer(0.8, "80%")},
		},
		peerName: "nginx",
		tutti: through("http", "tcp", func(ctx context.Context, t *trial) error {
			_, err := t.tutti(b.tutti, filepath.Join(t.dir, "compose.yaml")).output(ctx, "up", "-d")
			return err
		}),
		peer: through("http", "tcp", func(_ context.Context, t *trial) error {
			return cmp.Or(nginx(t, "backend.conf"), nginx(t, "proxy.conf"))
		}),
		floor: through("backend", "backend", func(_ context.Context, t *trial) error { return nginx(t, "backend.conf") }),
	}, err
}

// streamModule returns the directive that loads nginx's TCP proxy, if it is not built in.
func streamModule(ctx context.Context) (string, error) {
	build, err := tool{}.output(ctx, "nginx", "-V")
	if err != nil || strings.Contains(build, "--with-stream ") {
		return "", err
	}
	if match := regexp.MustCompile(`--modules-path=(\S+)`).FindStringSubmatch(build); match != nil {
		path := filepath.Join(match[1], "ngx_stream_module.so")
		if _, err := os.Stat(path); err == nil {
			return "load_module " + path + ";", nil
		}
	}
	return "", lackError("nginx's stream module")
}

// layOut picks the trial's ports and writes its files, which nginx's worker may read as another user.
func layOut(t *trial, module string) (map[string]string, error) {
	settings := map[string]string{"dir": t.dir, "module": module}
	for _, name := range []string{"backend", "http", "tcp"} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		_, settings[name], _ = net.SplitHostPort(listener.Addr().String())
	}
	for name, template := range map[string]string{"backend.conf": backendConfig, "proxy.conf": proxyConfig, "compose.yaml": gatewayStack} {
		content := os.Expand(template, func(key string) string { return settings[key] })
		if err := os.WriteFile(filepath.Join(t.dir, name), []byte(content), 0o644); err != nil {
			return nil, err
		}
	}
	big := filepath.Join(t.dir, "big")
	return settings, cmp.Or(os.WriteFile(big, make([]byte, 64<<20), 0o644), os.Chmod(big, 0o644), os.Chmod(t.dir, 0o755))
}

// load returns the requests a second through one address, and the bytes a second through the other.
func load(ctx context.Context, small, bulk string) ([]float64, error) {
	starting, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := poll(starting, 10*time.Millisecond, func() error { return cmp.Or(answers(starting, small), answers(starting, bulk)) }); err != nil {
		return nil, err
	}
	requests, _, err := wrk(ctx, 64, small+"/")
	if err != nil {
		return nil, fmt.Errorf("HTTP: %w", err)
	}
	_, bytes, err := wrk(ctx, 4, bulk+"/big")
	return []float64{requests, bytes}, err
}
