package readiness

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"tutti/internal/stack"
)

// Answerer is who has answered a request to a site's name.
type Answerer int

// Those who may answer.
const (
	Nobody   Answerer = iota // no connection was made
	Stranger                 // a server that is not this gateway
	Gateway                  // this gateway, which has no route for the site
	Route                    // the site's route, with a redirect or for want of a backend
	Backend                  // the service, through that route
)

// Visit is one request to one of the addresses that a site's name has.
type Visit struct {
	Address string
	Port    int
	By      Answerer
	// Error says why there was no answer. Unroutable is set if this machine has no way there at all, as without IPv6.
	Error      string
	Unroutable bool
	// Here is set if the address is known to lead to this machine. Behind NAT one may do so without that.
	Here bool
	// Status is the answer's, and Chain holds the certificates of the handshake.
	Status int
	Chain  []*x509.Certificate
}

// JudgeVisits says what is wrong with the way to a site, or returns nil if the requests have come as far as wanted.
// Callers may pick any address, so all count.
func JudgeVisits(site stack.Site, visits []Visit, wanted Answerer) *stack.SiteProblem {
	if routable := slices.DeleteFunc(slices.Clone(visits), func(v Visit) bool { return v.Unroutable }); len(routable) > 0 {
		visits = routable
	}
	worst := slices.MinFunc(visits, func(a, b Visit) int { return int(a.By - b.By) })
	problem := &stack.SiteProblem{Site: site, Address: worst.Address, Port: worst.Port, Detail: worst.Error}
	switch {
	case worst.By >= wanted:
		return nil
	case worst.By == Nobody && worst.Here:
		problem.Cause = stack.PortClosed
	case worst.By == Nobody:
		problem.Cause = stack.DNSElsewhere
	case worst.By == Stranger:
		problem.Cause, problem.Answered = stack.DNSElsewhere, true
	case worst.By == Gateway:
		problem.Cause = stack.NotServed
	default:
		problem.Cause = stack.NoAnswer
	}
	return problem
}

// VerifyHandshake checks the certificates that a visit was shown. held is the one that the gateway has from its
// authority or its file, in DER. Where nobody here knows that authority's root, being that very one stands in for the
// chain. Any other, such as a CDN's, and one from the usual authority, must lead to a root; nil means the system's.
func VerifyHandshake(site stack.Site, chain []*x509.Certificate, held []byte, roots *x509.CertPool, now time.Time) error {
	leaf, intermediates := chain[0], x509.NewCertPool()
	if err := leaf.VerifyHostname(site.Host); err != nil {
		return err
	}
	if now.Before(leaf.NotBefore) || now.After(leaf.NotAfter) {
		return fmt.Errorf("it holds only from %s to %s", leaf.NotBefore.UTC().Format(time.DateTime), leaf.NotAfter.UTC().Format(time.DateTime))
	}
	if private := site.TLS.Mode == stack.TLSFromFile || site.ACME.Directory != ""; private && bytes.Equal(leaf.Raw, held) {
		return nil
	}
	for _, issuer := range chain[1:] {
		intermediates.AddCert(issuer)
	}
	_, err := leaf.Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates, CurrentTime: now})
	return err
}
