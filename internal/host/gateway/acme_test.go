package gateway

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tutti/internal/host/gateway/certs"
	"tutti/internal/host/gateway/certs/certstest"
)

func (f *sitesFixture) awaitCertificate(host string) certs.Status {
	f.t.Helper()
	status, err := f.AwaitCertificate(f.t.Context(), host)
	check(f.t, err)
	return status
}

func TestEitherChallengeGetsACertificateThatOutlastsItsRoute(t *testing.T) {
	t.Parallel()
	for _, reachable := range []Scheme{HTTP, HTTPS} {
		t.Run(string(reachable), func(t *testing.T) {
			t.Parallel()
			f, challenged, host := startSites(t), freePorts(), string(reachable)+".shop.test"
			if reachable == HTTP {
				challenged.HTTP = f.public.HTTP
			} else {
				challenged.HTTPS = f.public.HTTPS
			}
			pebble := certstest.StartPebble(t, challenged.HTTP, challenged.HTTPS, 24*time.Hour)
			route := f.serve(answerAs("a"), f.exposed(host, "/only", pebble.Source))
			first := f.awaitCertificate(host)
			if first.State != certs.Ready {
				t.Fatalf("%s: %+v", first.State, first.Failure)
			}
			equal(t, post(browser(t, http2, pebble.Roots), urlOf(HTTPS, host, f.public)+"/only", nil), "200 a")
			_, err := handshake(f.public.HTTPS, "unknown.test", nil)
			equal(t, err != nil, true)

			check(t, f.Delete(t.Context(), route.Name))
			equal(t, f.awaitCertificate(host).State, certs.None)
			check(t, f.Put(t.Context(), route))
			served, err := handshake(f.public.HTTPS, host, pebble.Roots)
			check(t, err)
			equal(t, string(served.Raw), string(first.Chain[0]))

			check(t, filepath.WalkDir(filepath.Join(f.Dir, "certificates"), func(path string, entry fs.DirEntry, err error) error {
				check(t, err)
				if info, err := entry.Info(); err == nil && info.Mode().Perm()&0o077 != 0 || strings.Contains(entry.Name(), "unknown") {
					t.Errorf("%s is open to others, or for an unknown host", path)
				}
				return nil
			}))
		})
	}
}

func TestACertificateIsRenewedUnasked(t *testing.T) {
	t.Parallel()
	const host = "renewed.test"
	f := startSites(t)
	pebble := certstest.StartPebble(t, f.public.HTTP, f.public.HTTPS, 6*time.Second)
	f.serve(answerAs("a"), f.exposed(host, "", pebble.Source))
	serials := map[string]bool{}
	for deadline := time.Now().Add(2 * timeout); len(serials) < 2; time.Sleep(200 * time.Millisecond) {
		if served, err := handshake(f.public.HTTPS, host, nil); err == nil {
			serials[served.SerialNumber.String()] = true
		} else if len(serials) > 0 || time.Now().After(deadline) {
			t.Fatal(err)
		}
		equal(t, time.Now().Before(deadline), true)
	}
}

func TestFailedOrdersSayWhyAndBackOff(t *testing.T) {
	t.Parallel()
	f, ctx, closed := startSites(t), t.Context(), freePorts()
	pebble := certstest.StartPebble(t, closed.HTTP, closed.HTTPS, 24*time.Hour)
	untrusted := pebble.Source
	untrusted.DirectoryCA = string(certstest.ValidPair(t, loopback).Cert)
	route := f.serve(answerAs("a"), f.exposed("refused.test", "", pebble.Source), f.exposed("closed.test", "", pebble.Source), f.exposed("untrusted.test", "", untrusted))
	for host, want := range map[string]string{"refused.test": "refused rejectedIdentifier", "closed.test": "refused connection", "untrusted.test": "order-failed "} {
		status := f.awaitCertificate(host)
		equal(t, status.State, certs.Failed)
		equal(t, string(status.Failure.Cause)+" "+status.Failure.Problem, want)
		equal(t, status.Failure.Detail != "", true)
	}

	first := f.awaitCertificate("refused.test").Failure
	check(t, f.Delete(ctx, route.Name))
	route.Sites = route.Sites[:1]
	check(t, f.Put(ctx, route))
	again := f.awaitCertificate("refused.test").Failure
	equal(t, again.Attempts, first.Attempts)
	equal(t, again.NextTry.Equal(first.NextTry), true)

	_, err := f.RetryCertificate(ctx, "refused.test")
	check(t, err)
	equal(t, f.awaitCertificate("refused.test").Failure.Attempts, first.Attempts+1)

	// The user mends the cause, which is a change of settings.
	route.Sites = []Site{{Host: "closed.test", Public: &Public{Ports: closed, TLS: pebble.Source}}}
	check(t, f.Put(ctx, route))
	equal(t, f.awaitCertificate("closed.test").State, certs.Ready)
}
