package manifest

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"tutti/internal/stack"
)

func TestAPairOfFilesBecomesTheSecretOfAnIngress(t *testing.T) {
	plain := load(t, web("expose: [80]", onTarget("expose: {web: {host: a.test, tls: off}}")))
	before := translated(t, plain)
	equal(t, "with tls off", find(t, before, "Ingress/web").(*networkingv1.Ingress).Spec.TLS, nil)

	in, e := plain, plain.Target.Expose["web"]
	e.TLS = stack.TLS{Mode: stack.TLSFromFile, Cert: "/a.crt", Key: "/a.key"}
	in.Target.Expose["web"] = e
	equal(t, "what is read", Sources(in.Deployable), []string{"/a.crt", "/a.key"})
	equal(t, "a missing file is refused", Translate(in).Refused(), true)

	file := func(content string) stack.Copy {
		return stack.Copy{Files: []stack.CopiedFile{{Content: []byte(content)}}}
	}
	in.Copies = map[string]stack.Copy{"/a.crt": file("public"), "/a.key": file("private")}
	after := translated(t, in)
	has(t, find(t, after, "Ingress/web"), "{spec: {tls: [{hosts: [a.test], secretName: web-tls}]}}")
	secret := find(t, after, "Secret/web-tls").(*corev1.Secret)
	equal(t, "the Secret", []string{string(secret.Type), string(secret.Data["tls.crt"]), string(secret.Data["tls.key"])}, []string{"kubernetes.io/tls", "public", "private"})
	equal(t, "no pod is replaced for a certificate", podOf(t, after, "web"), podOf(t, before, "web"))

	in.Withhold = true
	equal(t, "render shows no key", strings.Contains(yamlOf(t, translated(t, in)), "cHJpdmF0ZQ"), false)
}

func TestAnIngressHasARuleForEachHost(t *testing.T) {
	in := load(t, web("expose: [80]", onTarget("expose: {web: {host: [a.test, www.a.test], path: /x, tls_secret: s}}")))
	has(t, find(t, translated(t, in), "Ingress/web"),
		"{spec: {rules: [{host: a.test, http: {paths: [{path: /x}]}}, {host: www.a.test, http: {paths: [{path: /x}]}}], tls: [{hosts: [a.test, www.a.test], secretName: s}]}}")
}
