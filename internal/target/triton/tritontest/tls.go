package tritontest

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/crypto/ssh"
)

// SecureDocker serves the Docker endpoint over TLS as well, to those with a certificate from one of the account's
// keys. It returns the variables that `triton env` would set for a certificate from the given one.
func (d *DataCentre) SecureDocker(issuer Key) []string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(r.TLS.PeerCertificates) == 0 || !d.hasIssued(r.TLS.PeerCertificates[0]) {
			http.Error(w, "(Unauthorized) the certificate is not the account's", http.StatusUnauthorized)
			return
		}
		d.docker.ServeHTTP(w, r)
	}))
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequestClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	d.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})

	own := NewKey(d.t, "ecdsa256")
	certificate, err := x509.CreateCertificate(rand.Reader,
		&x509.Certificate{Subject: pkix.Name{CommonName: Account}, NotAfter: time.Now().Add(time.Hour), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}},
		&x509.Certificate{Subject: pkix.Name{CommonName: ssh.FingerprintLegacyMD5(issuer.Public)}}, own.Private.Public(), issuer.Private)
	must(d.t, err)
	key, err := x509.MarshalPKCS8PrivateKey(own.Private)
	must(d.t, err)
	dir := filepath.Join(d.t.TempDir(), ".triton", "docker", Account)
	must(d.t, os.MkdirAll(dir, 0o700))
	for name, block := range map[string]*pem.Block{
		"ca.pem": {Type: "CERTIFICATE", Bytes: server.Certificate().Raw}, "cert.pem": {Type: "CERTIFICATE", Bytes: certificate}, "key.pem": {Type: "PRIVATE KEY", Bytes: key},
	} {
		must(d.t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600))
	}
	return []string{"TRITON_DOCKER_HOST=", "DOCKER_HOST=tcp://" + server.Listener.Addr().String(), "DOCKER_TLS_VERIFY=1", "DOCKER_CERT_PATH=" + dir}
}

func (d *DataCentre) hasIssued(certificate *x509.Certificate) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	key, known := d.keys[certificate.Issuer.CommonName].(ssh.CryptoPublicKey)
	if !known || certificate.Subject.CommonName != Account {
		return false
	}
	issuer := x509.Certificate{PublicKey: key.CryptoPublicKey()}
	return issuer.CheckSignature(certificate.SignatureAlgorithm, certificate.RawTBSCertificate, certificate.Signature) == nil
}
