// Package certs keeps the certificates of public host names: it orders and renews them by ACME, or follows a pair of files.
package certs

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
)

// Mode says where a host's certificate comes from.
type Mode string

// The modes. None is the default, so that TLS is never off by an oversight.
const (
	ACME  Mode = "acme"
	Files Mode = "files"
	Off   Mode = "off"
)

// LetsEncrypt is the directory of the usual authority.
const LetsEncrypt = "https://acme-v02.api.letsencrypt.org/directory"

// Source is a mode with its settings.
type Source struct {
	Mode Mode `json:"mode"`
	// Directory is the authority's URL, which ACME needs. No other authority is ever asked.
	Directory string `json:"directory,omitempty"`
	// DirectoryCA is the optional PEM text, not the path, of the roots to trust for that URL in place of the system's.
	DirectoryCA string `json:"directory_ca,omitempty"`
	// Email is the optional contact of the ACME account.
	Email string `json:"email,omitempty"`
	// CertFile and KeyFile are the absolute paths that Files needs. They are read again when they change.
	CertFile string `json:"cert_file,omitempty"`
	KeyFile  string `json:"key_file,omitempty"`
}

// Validate reads no file: what is wrong with one is part of a Status.
func (s Source) Validate() error {
	switch s.Mode {
	case ACME:
		if u, err := url.Parse(s.Directory); err != nil || u.Scheme != "https" || u.Host == "" {
			return fmt.Errorf("the ACME directory %q is not an https URL", s.Directory)
		}
		if s.DirectoryCA != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(s.DirectoryCA)) {
			return errors.New("the ACME directory's CA holds no PEM certificate")
		}
	case Files:
		if !filepath.IsAbs(s.CertFile) || !filepath.IsAbs(s.KeyFile) {
			return errors.New("a certificate and its key each need an absolute path")
		}
	case Off:
	default:
		return fmt.Errorf("the TLS mode %q is none of acme, files and off", s.Mode)
	}
	return nil
}
