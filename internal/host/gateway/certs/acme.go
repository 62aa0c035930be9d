package certs

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"
	"go.uber.org/zap"
)

// orderTimeout ends an order that an authority leaves hanging.
const orderTimeout = 3 * time.Minute

// ChallengeProtocol is the name under which an authority asks for a TLS-ALPN challenge.
const ChallengeProtocol = acmez.ACMETLS1Protocol

// issuer is certmagic's client of one authority, for one host.
type issuer struct {
	*certmagic.ACMEIssuer
	host  string
	cache *certmagic.Cache
	// registrations counts the accounts that it has made.
	registrations int
}

func newIssuer(dir string, request Request) *issuer {
	i, quiet := &issuer{host: request.Host}, zap.NewNop()
	// A Config needs a cache. This one stays empty, so it has nothing to look at.
	const never = 365 * 24 * time.Hour
	var config *certmagic.Config
	i.cache = certmagic.NewCache(certmagic.CacheOptions{
		GetConfigForCert:   func(certmagic.Certificate) (*certmagic.Config, error) { return config, nil },
		RenewCheckInterval: never, OCSPCheckInterval: never, Logger: quiet,
	})
	// Left nil, Issuers would become Let's Encrypt.
	config = certmagic.New(i.cache, certmagic.Config{Storage: &certmagic.FileStorage{Path: dir}, Issuers: []certmagic.Issuer{}, Logger: quiet})
	template := certmagic.ACMEIssuer{
		CA: request.Source.Directory, Email: request.Source.Email, Agreed: true, Logger: quiet,
		// certmagic finds the gateway on these ports, and leaves the challenges to it.
		ListenHost: request.ListenHost, AltHTTPPort: request.HTTPPort, AltTLSALPNPort: request.HTTPSPort, DisableDistributedSolvers: true,
		NewAccountFunc: func(_ context.Context, _ *certmagic.ACMEIssuer, account acme.Account) (acme.Account, error) {
			i.registrations++
			return account, nil
		},
	}
	if request.Source.DirectoryCA != "" {
		template.TrustedRoots = x509.NewCertPool()
		template.TrustedRoots.AppendCertsFromPEM([]byte(request.Source.DirectoryCA))
	}
	i.ACMEIssuer = certmagic.NewACMEIssuer(config, template)
	i.TestCA = ""
	return i
}

func (i *issuer) close() { i.cache.Stop() }

func (i *issuer) order(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	if err := i.PreCheck(ctx, []string{i.host}, false); err != nil {
		return nil, err
	}
	key, err := certmagic.DefaultKeyGenerator.GenerateKey()
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{DNSNames: []string{i.host}}, key)
	if err != nil {
		return nil, err
	}
	request, err := x509.ParseCertificateRequest(der)
	if err != nil {
		return nil, err
	}
	// Left to itself, certmagic tries the challenges in any order and reports the last. The failure of the one over
	// HTTP says most, such as which address answered, and how.
	issued, err := i.issueBy(ctx, acme.ChallengeTypeHTTP01, request)
	if otherPortMayDo(err) {
		if second, secondErr := i.issueBy(ctx, acme.ChallengeTypeTLSALPN01, request); secondErr == nil {
			issued, err = second, nil
		}
	}
	if err != nil {
		return nil, err
	}
	keyPEM, err := certmagic.PEMEncodePrivateKey(key)
	return slices.Concat(issued.Certificate, []byte("\n"), keyPEM), err
}

func (i *issuer) issueBy(ctx context.Context, challenge string, request *x509.CertificateRequest) (*certmagic.IssuedCertificate, error) {
	i.DisableHTTPChallenge, i.DisableTLSALPNChallenge = challenge != acme.ChallengeTypeHTTP01, challenge != acme.ChallengeTypeTLSALPN01
	i.registrations = 0
	issued, err := i.Issue(ctx, request)
	// Where an authority has forgotten the account, certmagic registers anew but repeats the order with the old one.
	if err != nil && i.registrations > 1 {
		return i.Issue(ctx, request)
	}
	return issued, err
}

// otherPortMayDo reports whether a challenge failed at the HTTP port, and not already in DNS.
func otherPortMayDo(err error) bool {
	problem, _ := errors.AsType[acme.Problem](err)
	_, ofChallenge := problem.Resource.(acme.Authorization)
	return ofChallenge && problem.Type != acme.ProblemTypeDNS && problem.Type != acme.ProblemTypeCAA
}

// wantsRenewed asks for the renewal information of RFC 9773, by which an authority announces a revocation.
func (i *issuer) wantsRenewed(ctx context.Context, certificate *tls.Certificate) bool {
	info, err := i.GetRenewalInfo(ctx, certmagic.Certificate{Certificate: *certificate})
	return err == nil && info.HasWindow() && time.Until(info.SelectedTime) < advicePeriod
}

func failureOf(err error) Failure {
	problem, refused := errors.AsType[acme.Problem](err)
	if !refused {
		return Failure{Cause: OrderFailed, Detail: err.Error()}
	}
	if len(problem.Subproblems) > 0 { // there is only one name
		problem = problem.Subproblems[0].Problem
	}
	return Failure{Cause: Refused, Problem: strings.TrimPrefix(problem.Type, acme.ProblemTypeNamespace), Detail: problem.Detail}
}

// AnswerChallenge reports whether the request was the HTTP challenge of an order that is under way.
func (h *Holder) AnswerChallenge(w http.ResponseWriter, r *http.Request) bool {
	if !certmagic.LooksLikeHTTPChallenge(r) {
		return false
	}
	challenge, active := certmagic.GetACMEChallenge(h.Host)
	return active && certmagic.SolveHTTPChallenge(zap.NewNop(), w, r, challenge.Challenge)
}

// ChallengeCertificate answers a handshake for ChallengeProtocol. It is nil unless an order is under way.
func (h *Holder) ChallengeCertificate() (*tls.Certificate, error) {
	if challenge, active := certmagic.GetACMEChallenge(h.Host); active && challenge.Type == acme.ChallengeTypeTLSALPN01 {
		return acmez.TLSALPN01ChallengeCert(challenge.Challenge)
	}
	return nil, nil
}
