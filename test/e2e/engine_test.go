package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// writeCertificates makes a folder as DOCKER_CERT_PATH wants it. One certificate is the authority, the server's
// and the client's.
func (p *project) writeCertificates(dir string) tls.Certificate {
	p.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(p.t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: dir}, IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(p.t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(p.t, err)
	certPEM, keyPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})
	p.write(dir+"/ca.pem", string(certPEM))
	p.write(dir+"/cert.pem", string(certPEM))
	p.write(dir+"/key.pem", string(keyPEM))
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	must(p.t, err)
	return pair
}

// tlsEngine is the machine's engine behind mutual TLS.
type tlsEngine struct {
	host     string
	admitted atomic.Int32
}

// newProjectBehindTLS returns a project that finds no engine until it is told of the one behind TLS, whose
// certificates are in its folder `certs`.
func newProjectBehindTLS(t *testing.T) (*project, *tlsEngine) {
	t.Helper()
	socket := needEngineSocket(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	p, engine := newProject(t), &tlsEngine{host: "tcp://" + listener.Addr().String()}
	p.env = append(p.env, "DOCKER_CONFIG="+p.path("docker"))
	pair := p.writeCertificates("certs")
	config := &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	config.ClientCAs.AddCert(pair.Leaf)
	serve := func(front *tls.Conn) {
		defer front.Close()
		if front.Handshake() != nil {
			return
		}
		back, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
		if err != nil {
			return
		}
		defer back.Close()
		engine.admitted.Add(1)
		go func() {
			_, _ = io.Copy(back, front)
			_ = back.CloseWrite()
		}()
		_, _ = io.Copy(front, back)
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go serve(tls.Server(conn, config))
		}
	}()
	p.compose(`
		services:
		  app:
		    build: {dockerfile_inline: "FROM busybox\nENV BUILT=through-tls-$COMPOSE_PROJECT_NAME"}
		    command: [sh, -c, "echo $$BUILT; exec sleep 1000"]
		    init: true`)
	return p, engine
}

// useEngineFully goes through every kind of connection: calls, the docker program, streams and hijacked ones.
func useEngineFully(p *project, global ...string) {
	p.t.Helper()
	with := func(args ...string) []string { return append(global[:len(global):len(global)], args...) }
	p.t.Cleanup(func() { p.try(with("down", "-t", "0", "--rmi", "local")...) })
	p.run(with("up", "-d")...)
	p.run(with("build")...)
	p.run(with("logs")...).says("through-tls")
	for _, session := range [][]string{{"exec"}, {"run", "--rm"}} {
		command := p.command("tutti", with(append(session, "app", "sh", "-c", "tr a-z A-Z; exit 4")...)...)
		command.Stdin = strings.NewReader("piped")
		p.startCommand(command).wait().exits(4).says("PIPED")
	}
}

func TestMutualTLSFromVariables(t *testing.T) {
	t.Parallel()
	p, engine := newProjectBehindTLS(t)
	p = p.with("DOCKER_HOST="+engine.host, "DOCKER_TLS_VERIFY=1")

	p.writeCertificates("strangers")
	p.with("DOCKER_CERT_PATH=strangers").try("up", "-d").exits(1).says(engine.host, "certificate")
	p.write("strangers/ca.pem", p.read("certs/ca.pem"))
	p.with("DOCKER_CERT_PATH=strangers").try("up", "-d").exits(1).says(engine.host)
	equal(t, "connections with the wrong certificates", engine.admitted.Load(), 0)

	useEngineFully(p.with("DOCKER_CERT_PATH=certs"))
	equal(t, "connections with the right ones", engine.admitted.Load() > 0, true)
}

func TestDockerContexts(t *testing.T) {
	t.Parallel()
	p, engine := newProjectBehindTLS(t)
	nowhere := "unix://" + p.path("nowhere.sock")
	p.other("docker", "context", "create", "secure", "--docker", "host="+engine.host+",ca=certs/ca.pem,cert=certs/cert.pem,key=certs/key.pem")
	p.other("docker", "context", "create", "dead", "--docker", "host="+nowhere)
	p.write("docker/config.json", `{"currentContext": "dead"}`)

	// The flag wins over DOCKER_HOST, which wins over DOCKER_CONTEXT, which wins over the current context.
	useEngineFully(p, "--context", "secure")
	p.with("DOCKER_CONTEXT=secure").try("up", "-d").exits(1).says("no-docker.sock")
	p = p.with("DOCKER_HOST=")
	equal(t, "the instance", p.with("DOCKER_CONTEXT=secure").instance("app").Name, p.name+"-app-1")
	p.try("up", "-d").exits(1).says("nowhere.sock")
	p.try("--context", "absent", "up", "-d").exits(2).says(`"absent"`, "docker context ls")
	p.write("docker/config.json", `{"currentContext": "secure"}`)
	p.run("exec", "app", "true")
}
