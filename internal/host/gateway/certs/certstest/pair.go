// Package certstest gives tests certificates of their own: a pair of files, or an ACME authority on loopback.
package certstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"tutti/internal/host/gateway/certs"
)

// Pair is a self-signed certificate and its key.
type Pair struct {
	Leaf      *x509.Certificate
	Cert, Key []byte
}

// NewPair makes one for a host name or address. It is valid for the two days before its end.
func NewPair(t testing.TB, host string, end time.Time) Pair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{DNSNames: []string{host}, NotBefore: end.Add(-48 * time.Hour), NotAfter: end}
	if address := net.ParseIP(host); address != nil {
		template.DNSNames, template.IPAddresses = nil, []net.IP{address}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	leaf, err := x509.ParseCertificate(der)
	check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	return Pair{leaf, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})}
}

// ValidPair is NewPair for one that is valid now.
func ValidPair(t testing.TB, host string) Pair { return NewPair(t, host, time.Now().Add(24*time.Hour)) }

// Write puts the two files into a folder.
func (p Pair) Write(t testing.TB, dir string) certs.Source {
	t.Helper()
	source := certs.Source{Mode: certs.Files, CertFile: filepath.Join(dir, "site.crt"), KeyFile: filepath.Join(dir, "site.key")}
	check(t, os.WriteFile(source.CertFile, p.Cert, 0o600))
	check(t, os.WriteFile(source.KeyFile, p.Key, 0o600))
	return source
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
