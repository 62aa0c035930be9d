// Package trust puts a root certificate into this machine's trust stores, and takes it out again.
package trust

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/smallstep/truststore"

	"tutti/internal/text"
)

// Change is truststore.Install or truststore.Uninstall.
type Change func(*x509.Certificate, ...truststore.Option) error

// The changes. Each may be repeated.
var (
	Install Change = truststore.Install
	Remove  Change = truststore.Uninstall
)

// These say why no browser's store was changed.
var (
	ErrNoCertutil = errors.New("the program certutil is missing")
	ErrNoBrowser  = errors.New("no browser has a store of its own")
)

// System changes the store that curl and most programs read, through sudo where there is one.
func (change Change) System(root *x509.Certificate) error { return explain(change(root)) }

// Browsers changes the user's NSS databases, which Firefox reads, and on Linux Chromium. That needs no root.
func (change Change) Browsers(root *x509.Certificate) error {
	nss, err := truststore.NewNSSTrust()
	if err != nil {
		return ErrNoCertutil
	}
	home, usual, found := os.Getenv("HOME"), truststore.NSSProfile, false
	defer func() { truststore.NSSProfile = usual }()
	// The library looks at one pattern at a time, and at Chromium's usual database.
	for _, pattern := range []string{usual, home + "/" + newerChromiumStore, home + "/snap/firefox/common/.mozilla/firefox/*", home + "/snap/chromium/current/" + chromiumStore} {
		if truststore.NSSProfile = pattern; nss.PreCheck() != nil {
			continue
		}
		if found, err = true, change(root, truststore.WithNoSystem(), truststore.WithTrust(nss)); err != nil {
			return explain(err)
		}
	}
	if !found {
		return ErrNoBrowser
	}
	return nil
}

const (
	chromiumStore      = ".pki/nssdb"
	newerChromiumStore = ".local/share/pki/nssdb"
)

// MakeChromiumStore makes the database that Chromium on Linux would make at its first start, unless there is one.
func MakeChromiumStore(ctx context.Context) error {
	home := os.Getenv("HOME")
	certutil, _ := exec.LookPath("certutil") // Browsers reports its absence
	if runtime.GOOS != "linux" || certutil == "" || home == "" {
		return nil
	}
	for _, store := range []string{chromiumStore, newerChromiumStore} {
		if databases, _ := filepath.Glob(filepath.Join(home, store, "cert?.db")); len(databases) > 0 {
			return nil
		}
	}
	dir := filepath.Join(home, chromiumStore)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if out, err := exec.CommandContext(ctx, certutil, "-N", "--empty-password", "-d", "sql:"+dir).CombinedOutput(); err != nil {
		return fmt.Errorf("certutil cannot make %s: %w: %s", dir, err, text.OneLine(string(out)))
	}
	return nil
}

// explain adds what a program has said, which the library's error leaves out.
func explain(err error) error {
	if failed, ok := errors.AsType[*truststore.CmdError](err); ok {
		said, _, _ := strings.Cut(string(failed.Out()), "-----BEGIN") // tee repeats the certificate
		return fmt.Errorf("%w: %s", err, text.OneLine(said))
	}
	return err
}
