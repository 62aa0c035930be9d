package certs

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mholt/acmez/v3/acme"
)

const day = 24 * time.Hour

// script is an authority on the clock of a synctest bubble. It stays the same through restarts of its renewer.
type script struct {
	t     *testing.T
	dir   string
	began time.Time

	mu sync.Mutex
	// problem is the type with which orders fail, if they do.
	problem  string
	revoking bool
	orders   []time.Duration
}

func play(t *testing.T, test func(*script)) {
	synctest.Test(t, func(t *testing.T) { test(&script{t: t, dir: t.TempDir(), began: time.Now()}) })
}

func (s *script) start(email string) *renewer {
	r := newRenewer(s.dir, Request{Host: "shop.test", Source: Source{Mode: ACME, Directory: "https://ca.invalid/dir", Email: email}}, s.t.Logf)
	r.authority.close()
	r.authority = s
	go r.run()
	s.t.Cleanup(r.stop)
	return r
}

func (s *script) set(problem string, revoking bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.problem, s.revoking = problem, revoking
}

func (s *script) order(context.Context) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.orders = append(s.orders, time.Since(s.began)); s.problem != "" {
		return nil, acme.Problem{Type: acme.ProblemTypeNamespace + s.problem}
	}
	s.revoking = false
	public, key, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotBefore: time.Now(), NotAfter: time.Now().Add(90 * day)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	private, _ := x509.MarshalPKCS8PrivateKey(key)
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), err
}

func (s *script) wantsRenewed(context.Context, *tls.Certificate) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.revoking
}

func (*script) close() {}

// expect lets time pass, and compares the times of the orders since the last call.
func (s *script) expect(after time.Duration, want string) {
	s.t.Helper()
	time.Sleep(after)
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if got := fmt.Sprint(s.orders); got != want {
		s.t.Fatalf("ordered at %s, want %s", got, want)
	}
	s.orders = nil
}

func TestOrdersBackOffAcrossRestarts(t *testing.T) {
	play(t, func(s *script) {
		s.set("dns", false)
		r := s.start("")
		s.expect(5*time.Minute, "[0s 1m0s 4m0s]")
		r.stop()
		r = s.start("")
		if got := r.status(); got.State != Failed || got.Failure.Problem != "dns" || got.Failure.NextTry.Sub(s.began) != 13*time.Minute {
			s.t.Fatalf("after a restart it is %s with %+v", got.State, got.Failure)
		}
		s.expect(19*time.Hour, "[13m0s 40m0s 2h1m0s 6h4m0s 12h4m0s 18h4m0s]")
		r.stop()
		s.start("mended@shop.test")
		s.expect(0, "[19h5m0s]")
	})
}

func TestRetriesAreBounded(t *testing.T) {
	play(t, func(s *script) {
		s.set("connection", false)
		r := s.start("")
		for range 10 {
			synctest.Wait()
			r.retry()
		}
		s.expect(0, "[0s 0s 0s 0s 0s]")
		r.stop()
		r = s.start("")
		r.retry()
		s.expect(time.Hour, "[]")

		s.set(rateLimited, false)
		r.retry()
		s.expect(time.Minute, "[1h0m0s]")
		s.set("", false)
		r.retry()
		s.expect(rateLimitPause, "[]")
		r.retry()
		s.expect(0, "[1h16m0s]")
		r.retry()
		s.expect(day, "[]")
	})
}

func TestRenewalIsAtTwoThirdsOrOnAdviceAndKeepsTheOldMeanwhile(t *testing.T) {
	play(t, func(s *script) {
		r := s.start("")
		s.expect(59*day, "[0s]")
		r.stop()
		r = s.start("")
		s.set("serverInternal", false)
		s.expect(day, "[1440h0m0s]")
		if got := r.status(); got.State != Ready || got.Failure == nil {
			s.t.Fatalf("after a failed renewal it is %s with %+v", got.State, got.Failure)
		}
		s.set("", false)
		s.expect(time.Hour, "[1440h1m0s]")
		s.set("", true)
		s.expect(day, "[1446h1m0s]")
		if got := r.status(); got.State != Ready || got.Failure != nil {
			s.t.Fatalf("after a renewal it is %s with %+v", got.State, got.Failure)
		}
	})
}
