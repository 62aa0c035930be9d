package certstest

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/miekg/dns"

	"tutti/internal/host/gateway/certs"
)

// Pebble is a real ACME authority. To it every name is 127.0.0.1. It refuses "refused.test".
type Pebble struct {
	Source certs.Source
	// Roots verifies what it issues.
	Roots *x509.CertPool
}

// StartPebble starts one that sends its challenges to two ports, and whose certificates last for life.
func StartPebble(t testing.TB, httpPort, httpsPort int, life time.Duration) Pebble {
	t.Helper()
	program, err := exec.LookPath("pebble")
	if err != nil {
		if os.Getenv("TUTTI_TEST_NO_SKIP") != "" {
			t.Fatal("needs pebble")
		}
		t.Skip("needs pebble")
	}
	dir, resolver, own := t.TempDir(), startResolver(t), ValidPair(t, "127.0.0.1")
	files, trusted := own.Write(t, dir), x509.NewCertPool()
	trusted.AddCert(own.Leaf)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}, DisableKeepAlives: true}}
	// Another test may take a port before Pebble does, which then exits.
	for range 5 {
		api, management := freeAddress(t), freeAddress(t)
		config, err := json.Marshal(map[string]any{"pebble": map[string]any{
			"listenAddress": api, "managementListenAddress": management, "certificate": files.CertFile, "privateKey": files.KeyFile,
			"httpPort": httpPort, "tlsPort": httpsPort, "keyAlgorithm": "ecdsa", "domainBlocklist": []string{"refused.test"},
			"profiles": map[string]any{"default": map[string]any{"validityPeriod": int(life.Seconds())}},
		}})
		check(t, err)
		check(t, os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600))
		command := exec.CommandContext(t.Context(), program, "-config", filepath.Join(dir, "config.json"), "-dnsserver", resolver)
		command.Env = []string{"PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0", "PEBBLE_AUTHZREUSE=0"}
		check(t, command.Start())
		exited := make(chan struct{})
		go func() {
			defer close(exited)
			_ = command.Wait() // it is killed
		}()
		t.Cleanup(func() { <-exited })

		p := Pebble{certs.Source{Mode: certs.ACME, Directory: "https://" + api + "/dir", DirectoryCA: string(own.Cert)}, x509.NewCertPool()}
		if await(client, p.Source.Directory, exited) != nil && p.Roots.AppendCertsFromPEM(await(client, "https://"+management+"/roots/0", exited)) {
			return p
		}
	}
	t.Fatal("pebble does not start")
	return Pebble{}
}

// await returns a URL's body once there is one, or nil once its server has exited.
func await(client *http.Client, url string, exited <-chan struct{}) []byte {
	for {
		if response, err := client.Get(url); err == nil {
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			return body
		}
		select {
		case <-exited:
			return nil
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func freeAddress(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// startResolver speaks DNS over TCP, as Pebble does.
func startResolver(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		_ = dns.ActivateAndServe(listener, nil, dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) { // until the listener closes
			reply := new(dns.Msg).SetReply(query)
			if q := query.Question[0]; q.Qtype == dns.TypeA {
				reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.IPv4(127, 0, 0, 1)}}
			}
			_ = w.WriteMsg(reply) // Pebble reports a failure
		}))
	}()
	return listener.Addr().String()
}
