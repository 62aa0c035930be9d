package stack

import "testing"

func TestARollbackKeepsARenewedCertificate(t *testing.T) {
	old, renewed := TLS{Mode: TLSFromFile, Cert: "old.crt", Key: "old.key"}, TLS{Mode: TLSFromFile, Cert: "new.crt", Key: "new.key"}
	earlier := &Service{Sites: map[string]Site{"web": {Host: "a.test", TLS: old}, "web.81": {Host: "b.test", TLS: old}}}
	got := earlier.WithCertificatesOf(&Service{Sites: map[string]Site{"web.80": {Host: "a.test", TLS: renewed}}})
	if got.Sites["web"].TLS != renewed || got.Sites["web.81"].TLS != old || earlier.Sites["web"].TLS != old {
		t.Fatalf("got %v from %v", got.Sites, earlier.Sites)
	}
}
