package cloudapi

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/triton/tritontest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func clientOf(centre *tritontest.DataCentre) *Client {
	return New(target.DataCentre{URL: centre.URL, Account: tritontest.Account, KeyFile: centre.KeyFile})
}

func TestEveryKindOfKeySigns(t *testing.T) {
	centre := tritontest.New(t)
	for _, kind := range []string{"rsa", "ecdsa256", "ecdsa384", "ecdsa521"} {
		key := tritontest.NewKey(t, kind)
		write := func(name string, block *pem.Block) string {
			must(t, os.WriteFile(key.File+name, pem.EncodeToMemory(block), 0o600))
			return key.File + name
		}
		pkcs8, err := x509.MarshalPKCS8PrivateKey(key.Private)
		must(t, err)
		agent := tritontest.NewAgent(t, tritontest.NewKey(t, "ecdsa256"), key)
		ways := map[string]target.DataCentre{
			"an OpenSSH file": {KeyFile: key.File},
			"a PEM file":      {KeyFile: write(".pem", &pem.Block{Type: "PRIVATE KEY", Bytes: pkcs8})},
			"a sub-user":      {KeyFile: key.File, User: "peter"},
			"an MD5 id":       {Agent: agent, KeyID: "MD5:" + strings.ToUpper(ssh.FingerprintLegacyMD5(key.Public))},
			"an SHA256 id":    {Agent: agent, KeyID: ssh.FingerprintSHA256(key.Public)},
		}
		if kind == "ecdsa256" { // to lock a key is slow
			locked, err := ssh.MarshalPrivateKeyWithPassphrase(key.Private, "", []byte("sesame"))
			must(t, err)
			ways["a locked file"] = target.DataCentre{KeyFile: write(".locked", locked), Agent: agent}
		}
		if err := New(target.DataCentre{URL: centre.URL, Account: tritontest.Account, KeyFile: key.File}).Check(t.Context()); err == nil || !strings.Contains(err.Error(), "does not accept the key") {
			t.Errorf("%s, not yet the account's: %v", kind, err)
		}
		centre.Admit(key.Public)
		for way, at := range ways {
			at.URL, at.Account = centre.URL, tritontest.Account
			// An agent chooses the hash by the curve.
			if err := New(at).Check(t.Context()); (err != nil) != (kind == "ecdsa384" && at.Agent != "") {
				t.Errorf("%s by %s: %v", kind, way, err)
			}
		}
	}
}

func TestASignatureIsForOneRequest(t *testing.T) {
	centre := tritontest.New(t)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, centre.URL+"/acme/machines", nil)
	must(t, err)
	must(t, clientOf(centre).authorise(request))
	request.Header.Set("Accept-Version", "~9")
	for query, want := range map[string]int{"": http.StatusOK, "limit=1": http.StatusUnauthorized} {
		request.URL.RawQuery = query
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		if response.Body.Close(); response.StatusCode != want {
			t.Errorf("with the query %q: got %d, want %d", query, response.StatusCode, want)
		}
	}
}

func TestCertificatesAreChecked(t *testing.T) {
	centre := tritontest.New(t)
	server := httptest.NewTLSServer(centre.CloudAPI())
	defer server.Close()
	at := target.DataCentre{URL: server.URL, Account: tritontest.Account, KeyFile: centre.KeyFile}
	if err := New(at).Check(t.Context()); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("got %v", err)
	}
	at.Insecure = true
	must(t, New(at).Check(t.Context()))
}

func TestEveryPageIsListedOnce(t *testing.T) {
	centre := tritontest.New(t)
	for count := range 7 {
		centre.Set(tritontest.Faults{PageSize: 3})
		machines, err := clientOf(centre).Machines(t.Context())
		must(t, err)
		if requests := centre.Requests(); len(machines) != count || len(requests) != count/3+1 {
			t.Errorf("of %d machines, got %d with %q", count, len(machines), requests)
		}
		centre.Add(tritontest.Machine{State: []string{"running", "deleted", "failed"}[count%3]})
	}
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// pauses returns the times between a listing's requests, which get these statuses and then the last for ever.
func pauses(t *testing.T, header http.Header, statuses ...int) (between []time.Duration, err error) {
	key := tritontest.NewKey(t, "ecdsa256")
	synctest.Test(t, func(t *testing.T) {
		c := New(target.DataCentre{URL: "http://127.0.0.1", Account: "a", KeyFile: key.File})
		var last time.Time
		c.http.Transport = transport(func(*http.Request) (*http.Response, error) {
			if !last.IsZero() {
				between = append(between, time.Since(last))
			}
			last = time.Now()
			return &http.Response{StatusCode: statuses[min(len(between), len(statuses)-1)], Header: header, Body: io.NopCloser(strings.NewReader("[]"))}, nil
		})
		_, err = c.Machines(t.Context())
	})
	return between, err
}

func TestBackingOff(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		header   http.Header
		statuses []int
		want     []time.Duration
		fails    bool
	}{
		"throttled":          {nil, []int{429, 429, 429, 200}, []time.Duration{250 * ms, 500 * ms, 1000 * ms}, false},
		"told how long":      {http.Header{"Retry-After": {"7"}}, []int{429, 200}, []time.Duration{7000 * ms}, false},
		"throttled for good": {http.Header{"Retry-After": {"25"}}, []int{429}, []time.Duration{25000 * ms, 25000 * ms}, true},
		"a transient error":  {nil, []int{503, 200}, []time.Duration{250 * ms}, false},
		"a lasting error":    {nil, []int{500}, []time.Duration{250 * ms, 500 * ms}, true},
		"denied":             {nil, []int{403}, nil, true},
	} {
		got, err := pauses(t, c.header, c.statuses...)
		if _, unreachable := errors.AsType[*stack.UnreachableError](err); !slices.Equal(got, c.want) || unreachable != c.fails {
			t.Errorf("%s: paused %v, and ended with %v", name, got, err)
		}
	}
}
