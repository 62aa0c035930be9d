package tritontest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

var (
	signatureParameter = regexp.MustCompile(`(\w+)="([^"]*)"`)
	keyID              = regexp.MustCompile(`^/` + Account + `(?:/users/[^/]+)?/keys/([^/]+)$`)
	// CloudAPI names SHA-384 too, but the library that it verifies with refuses that.
	hashes = map[string]crypto.Hash{"sha256": crypto.SHA256, "sha512": crypto.SHA512}
)

// verify checks a request's HTTP Signature, and returns what is wrong with it, or "". It needs d.mu.
func (d *DataCentre) verify(r *http.Request) string {
	header, signed := strings.CutPrefix(r.Header.Get("Authorization"), "Signature ")
	parameters := map[string]string{"headers": "date"}
	for _, match := range signatureParameter.FindAllStringSubmatch(header, -1) {
		parameters[match[1]] = match[2]
	}
	names, id := strings.Fields(parameters["headers"]), keyID.FindStringSubmatch(parameters["keyId"])
	kind, hashName, _ := strings.Cut(parameters["algorithm"], "-")
	date, err := http.ParseTime(r.Header.Get("Date"))
	switch {
	case !signed || !slices.Contains(names, "date"):
		return "the request is not signed"
	case err != nil || time.Since(date).Abs() > 5*time.Minute:
		return "the clocks differ by too much"
	case id == nil || d.keys[id[1]] == nil:
		return "no such key"
	case hashes[hashName] == 0:
		return "no such algorithm"
	}
	var lines []string
	for _, name := range names {
		if name == "(request-target)" {
			lines = append(lines, name+": "+strings.ToLower(r.Method)+" "+r.RequestURI)
		} else {
			lines = append(lines, name+": "+r.Header.Get(name))
		}
	}
	hash := hashes[hashName].New()
	hash.Write([]byte(strings.Join(lines, "\n")))
	signature, _ := base64.StdEncoding.DecodeString(parameters["signature"]) // which then does not verify
	valid := false
	switch key := d.keys[id[1]].(ssh.CryptoPublicKey).CryptoPublicKey().(type) {
	case *rsa.PublicKey:
		valid = kind == "rsa" && rsa.VerifyPKCS1v15(key, hashes[hashName], hash.Sum(nil), signature) == nil
	case *ecdsa.PublicKey:
		valid = kind == "ecdsa" && ecdsa.VerifyASN1(key, hash.Sum(nil), signature)
	}
	if !valid {
		return "the signature is wrong"
	}
	return ""
}

// Key is one that a test has made.
type Key struct {
	Private crypto.Signer
	Public  ssh.PublicKey
	// File holds it in OpenSSH's form, with no passphrase.
	File string
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// NewKey makes a key of the kind rsa, ecdsa256, ecdsa384 or ecdsa521.
func NewKey(t testing.TB, kind string) Key {
	t.Helper()
	key := Key{File: filepath.Join(t.TempDir(), "id_"+kind)}
	var err error
	if curve := map[string]elliptic.Curve{"ecdsa256": elliptic.P256(), "ecdsa384": elliptic.P384(), "ecdsa521": elliptic.P521()}[kind]; curve != nil {
		key.Private, err = ecdsa.GenerateKey(curve, rand.Reader)
	} else {
		key.Private, err = rsa.GenerateKey(rand.Reader, 2048)
	}
	must(t, err)
	key.Public, err = ssh.NewPublicKey(key.Private.Public())
	must(t, err)
	block, err := ssh.MarshalPrivateKey(key.Private, "")
	must(t, err)
	must(t, os.WriteFile(key.File, pem.EncodeToMemory(block), 0o600))
	return key
}

// NewAgent starts an SSH agent that holds some keys, and returns its socket.
func NewAgent(t testing.TB, keys ...Key) string {
	t.Helper()
	ring := agent.NewKeyring()
	for _, key := range keys {
		must(t, ring.Add(agent.AddedKey{PrivateKey: key.Private}))
	}
	dir, err := os.MkdirTemp("", "agent") //nolint:usetesting // the test's own folder can be too long for a socket's path
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	listener, err := net.Listen("unix", filepath.Join(dir, "socket"))
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_ = agent.ServeAgent(ring, conn) // it ends with the connection
			}()
		}
	}()
	return listener.Addr().String()
}
