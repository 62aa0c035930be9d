package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"time"
)

// publicProject has a daemon to which only its own hosts file gives names, and which may bind no port below 1024.
type publicProject struct {
	*project
	http, https int
}

// unshared are the arguments of unshare that run a program with the project's hosts file, and with no DNS.
var unshared = []string{"--map-root-user", "--mount", "sh", "-ec", `mount --bind hosts /etc/hosts; mount --bind nsswitch.conf /etc/nsswitch.conf; exec "$@"`, "sh"}

// goPublic sets $HTTP and $HTTPS to free ports. Each host is an address with its names.
func (p *project) goPublic(hosts ...string) publicProject {
	p.t.Helper()
	if exec.Command(needProgram(p.t, "unshare"), "--map-root-user", "--mount", "true").Run() != nil {
		lacks(p.t, "user namespaces")
	}
	public := publicProject{http: freePort(p.t), https: freePort(p.t)}
	public.project = p.with(fmt.Sprint("HTTP=", public.http), fmt.Sprint("HTTPS=", public.https))
	p.write("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n")
	public.setHosts(hosts...)
	// One that was started on demand would leave when idle, and its successor would have this machine's hosts file.
	public.startCommand(public.command("unshare", append(unshared[:len(unshared):len(unshared)], tuttiFor(p.t), "daemon", "run")...))
	p.awaitDaemon()
	return public
}

// setHosts writes in place, since the file is mounted. Go's resolver notices within five seconds.
func (p publicProject) setHosts(hosts ...string) {
	content := "127.0.0.1 localhost\n"
	for _, line := range hosts {
		content += line + "\n"
	}
	must(p.t, os.WriteFile(p.path("hosts"), []byte(content), 0o644))
}

// writeKeyPair writes NAME.crt and NAME.key, signed by themselves.
func (p *project) writeKeyPair(name string, validFor time.Duration, hosts ...string) {
	p.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(p.t, err)
	template := &x509.Certificate{DNSNames: hosts, NotBefore: time.Now().Add(-2 * time.Hour), NotAfter: time.Now().Add(validFor), IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = name
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(p.t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(p.t, err)
	p.write(name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
	p.write(name+".crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})))
}

// withPebble starts an authority that makes its challenges on two ports, and refuses refused.test. It sets $ACME to the
// directory, for which pebble.crt is to be trusted, and writes the root of what it issues to issuer.crt.
func (p publicProject) withPebble(httpPort, tlsPort int) publicProject {
	p.t.Helper()
	port, management := freePort(p.t), freePort(p.t)
	p.writeKeyPair("pebble", time.Hour, "localhost")
	p.write("pebble.json", fmt.Sprintf(`{"pebble": {"listenAddress": "127.0.0.1:%d", "managementListenAddress": "127.0.0.1:%d", "httpPort": %d, "tlsPort": %d,
		"certificate": "pebble.crt", "privateKey": "pebble.key", "domainBlocklist": ["refused.test"]}}`, port, management, httpPort, tlsPort))
	prompt := p.with("PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0")
	p.startCommand(prompt.command("unshare", append(unshared[:len(unshared):len(unshared)], needProgram(p.t, "pebble"), "-config", "pebble.json")...))
	for _, port := range []int{port, management} {
		eventually(p.t, func() error {
			conn, err := net.Dial("tcp", "127.0.0.1:"+strconv.Itoa(port))
			if err == nil {
				conn.Close()
			}
			return err
		})
	}
	p.write("issuer.crt", p.curl("--cacert", "pebble.crt", fmt.Sprintf("https://localhost:%d/roots/0", management)))
	p.project = p.with(fmt.Sprintf("ACME=https://localhost:%d/dir", port))
	return p
}

// blames checks that `why` gives a cause for a service, and that `ps` does not call that ready.
func (p *project) blames(service, code string, words ...string) {
	p.t.Helper()
	causes := decode[struct {
		Causes []struct{ Service, Code string }
	}](p.try("why", service, "--json", "--exit-code").exits(3)).Causes
	equal(p.t, "the causes", fmt.Sprint(causes), fmt.Sprintf("[{%s %s}]", service, code))
	p.run("why", service).says(words...)
	equal(p.t, "ps says that all is well", p.status().OK, false)
}
