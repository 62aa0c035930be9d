// Package localca is the authority behind HTTPS on local names. A user may install it as a root, so its name
// constraints let it sign for nothing but names under "localhost".
package localca

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"tutti/internal/host/home"
)

const (
	rootLife = 20 * 365 * 24 * time.Hour
	leafLife = 7 * 24 * time.Hour
	// skew lets a caller's clock be behind, as a container's or a virtual machine's may be.
	skew = time.Hour
)

// Authority signs certificates for local names.
type Authority struct {
	root   tls.Certificate
	stored []byte

	mu     sync.Mutex
	issued map[string]*tls.Certificate
}

func pathIn(dir string) string { return filepath.Join(dir, "authority.pem") }

// Open returns the authority whose certificate and key are in a folder, and makes it the first time.
func Open(dir string) (*Authority, error) {
	path := pathIn(dir)
	stored, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if stored, err = newRoot(); err == nil {
			stored, err = home.CreateFile(path, stored)
		}
	}
	if err != nil {
		return nil, err
	}
	root, err := tls.X509KeyPair(stored, stored)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w); delete it, and run `tutti trust` again", path, err)
	}
	return &Authority{root: root, stored: stored, issued: map[string]*tls.Certificate{}}, nil
}

// Restore stores the authority again if its folder has been deleted.
func (a *Authority) Restore(dir string) error {
	_, err := home.CreateFile(pathIn(dir), a.stored)
	return err
}

// newRoot returns the certificate and its key in one text, so that they are stored together or not at all.
func newRoot() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	// A kind of name that no constraint mentions would be unconstrained.
	const nowhere = "invalid"
	template := &x509.Certificate{
		// Trust stores tell roots apart by name, and each state folder has its own.
		Subject:   pkix.Name{Organization: []string{"tutti"}, CommonName: "tutti local authority " + rand.Text()[:8]},
		NotBefore: time.Now().Add(-skew), NotAfter: time.Now().Add(rootLife),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage: x509.KeyUsageCertSign, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		PermittedDNSDomainsCritical: true,
		PermittedDNSDomains:         []string{"localhost"},
		PermittedEmailAddresses:     []string{nowhere},
		PermittedURIDomains:         []string{nowhere},
		ExcludedIPRanges: []*net.IPNet{
			{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)},
			{IP: net.IPv6zero, Mask: net.CIDRMask(0, 128)},
		},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	return append(encode("CERTIFICATE", certificate), encode("PRIVATE KEY", private)...), err
}

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// Certificate is the root to trust.
func (a *Authority) Certificate() *x509.Certificate { return a.root.Leaf }

// PEM is that root as text, without its key.
func (a *Authority) PEM() []byte { return encode("CERTIFICATE", a.root.Leaf.Raw) }

// For returns a certificate for one host. Its key is never stored.
func (a *Authority) For(host string) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if c := a.issued[host]; c != nil && time.Until(c.Leaf.NotAfter) > leafLife/3 {
		return c, nil
	}
	c, err := a.issue(host)
	if err == nil {
		a.issued[host] = c
	}
	return c, err
}

func (a *Authority) issue(host string) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{Organization: []string{"tutti"}}, DNSNames: []string{host},
		NotBefore: time.Now().Add(-skew), NotAfter: time.Now().Add(leafLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, a.root.Leaf, key.Public(), a.root.PrivateKey)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}
