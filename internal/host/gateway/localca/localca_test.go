package localca

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/x509"
	"net"
	"os"
	"testing"
)

func open(t *testing.T, dir string) *Authority {
	t.Helper()
	authority, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	return authority
}

func TestItsKeyCanVouchOnlyForLocalNames(t *testing.T) {
	a, roots := open(t, t.TempDir()), x509.NewCertPool()
	roots.AppendCertsFromPEM(a.PEM())
	for name, want := range map[string]bool{
		"api.shop.localhost": true, "my_api.shop.localhost": true,
		"example.com": false, "localhost.example.com": false, "notlocalhost": false, "127.0.0.1": false, "::1": false,
	} {
		issued, err := a.For(name)
		if err != nil {
			t.Fatal(err)
		}
		leaf := issued.Leaf
		if address := net.ParseIP(name); address != nil {
			leaf.DNSNames, leaf.IPAddresses = nil, []net.IP{address}
			der, _ := x509.CreateCertificate(rand.Reader, leaf, a.Certificate(), leaf.PublicKey.(*ecdsa.PublicKey), a.root.PrivateKey)
			if leaf, err = x509.ParseCertificate(der); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := leaf.Verify(x509.VerifyOptions{DNSName: name, Roots: roots}); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestItIsKeptAndItsKeyIsPrivate(t *testing.T) {
	dir := t.TempDir()
	first := open(t, dir).PEM()
	if !bytes.Equal(open(t, dir).PEM(), first) || bytes.Contains(first, []byte("PRIVATE")) {
		t.Fatalf("the root changes, or shows its key:\n%s", first)
	}
	if info, err := os.Stat(pathIn(dir)); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatal(info, err)
	}
}
