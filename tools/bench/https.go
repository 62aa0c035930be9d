package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

const (
	publicName = "shop.bench.test"
	siteStack  = `
services:
  web:
    image: nginx
    expose: [80]
    configs: [{source: nginx, target: /etc/nginx/nginx.conf}]
configs:
  nginx:
    content: |
      pid /tmp/nginx.pid; events { worker_connections 4096; }
      http { access_log off; keepalive_requests 100000000; server { listen 80; location / { return 200 "hello, world"; } } }
x-tutti:
  targets:
    local:
      type: local
      listen: {http: ${http}, https: ${https}}
      expose:
        web: {host: ` + publicName + `, tls: {cert: ./site.crt, key: ./site.key}}
`
	siteCaddyfile = `{
	admin off
	auto_https off
	log {
		output discard
	}
}
https://` + publicName + `:${caddy} {
	tls site.crt site.key
	reverse_proxy ${container}:80 {
		transport http {
			keepalive_idle_conns_per_host 256
		}
	}
}
`
	// wrkScript sends the site's name, which no DNS knows, to loopback. It holds each connection's first request for a
	// second: wrk has one thread, so it would count its own work on the other handshakes as the server's latency.
	wrkScript = `
function wrk.resolve(_, port) wrk.addrs = wrk.lookup("127.0.0.1", port) end
local unused = 64
function delay() unused = unused - 1; return unused >= 0 and 1000 or 0 end`
)

// httpsCase has the gateway and Caddy serve one name with one certificate, in front of one container.
func httpsCase(site *trial) benchCase {
	needPrograms("caddy", "wrk", "docker")
	site.needImage("nginx")
	settings := freePorts("http", "https", "caddy")
	expand := func(template string) string {
		return os.Expand(template, func(key string) string { return settings[key] })
	}
	writePair(site)
	project := site.tutti(site.write("compose.yaml", expand(siteStack)))
	// The name has no address, so up fails its check once the site is served. The first load shows whether it is.
	project.succeeds("up", "-d")
	settings["container"] = site.run("docker", "inspect", "-f", "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", site.name+"-web-1")
	site.write("Caddyfile", expand(siteCaddyfile))
	script := site.write("wrk.lua", wrkScript)

	load := func(t *trial, port string) []float64 {
		wrk := t.tool("wrk", "-t1", "-c64", "--timeout", "10s", "--latency", "-s", script, "https://"+publicName+":"+port+"/")
		starting, cancel := context.WithTimeout(t.ctx, 30*time.Second)
		defer cancel()
		poll(starting, 100*time.Millisecond, func() { expect(parseWrk(wrk.run("-d2s")).requests > 0, "nothing answers") }) // which also warms it up
		report := wrk.run("-d6s")                                                                                          // of which the first has no requests
		return []float64{parseWrk(report).requests * 6 / 5, parsePercentile99(report)}
	}
	return benchCase{
		rows: []row{
			{"HTTPS with keep-alive, to a container", requestRate, shareOfPeer.atLeast(1, "100%")},
			{"its 99th percentile", milliseconds, shareOfPeer.atMost(1, "no worse")},
		},
		peerName: "Caddy",
		tutti:    func(t *trial) []float64 { return load(t, settings["https"]) },
		peer: func(t *trial) []float64 {
			t.env = append(t.env, "XDG_CONFIG_HOME="+t.dir, "XDG_DATA_HOME="+t.dir)
			t.spawn(site.dir, t.tool("caddy").command("run", "--config", filepath.Join(site.dir, "Caddyfile")))
			return load(t, settings["caddy"])
		},
	}
}

func writePair(t *trial) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{DNSNames: []string{publicName}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour)}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	t.write("site.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	t.write("site.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})))
}

var wrkPercentile99 = regexp.MustCompile(`99%\s+([\d.]+[a-z]+)`)

// parsePercentile99 returns seconds.
func parsePercentile99(report string) float64 {
	match := wrkPercentile99.FindStringSubmatch(report)
	expect(match != nil, "wrk gave no percentiles:\n%s", report)
	return must(time.ParseDuration(match[1])).Seconds()
}
