package manifest

import (
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	corev1 "k8s.io/api/core/v1"
)

// holdsCredential reports whether interpolation has put a credential into any of some texts.
func (t *translation) holdsCredential(texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool {
		return slices.ContainsFunc(t.Credentials, func(credential string) bool { return strings.Contains(text, credential) })
	})
}

// hideArguments moves each word of a command that holds a credential into the Secret. The kubelet puts it back.
func (e *environment) hideArguments(container *corev1.Container, written *types.ContainerSpec) {
	for _, word := range slices.Concat(written.Entrypoint, written.Command) {
		if !e.holdsCredential(word) {
			continue
		}
		helper := e.helper()
		e.addText(helper, variable{value: word})
		for _, words := range [][]string{container.Command, container.Args} {
			if i := slices.Index(words, escape(word, "")); i >= 0 {
				words[i] = "$(" + helper + ")"
				break
			}
		}
	}
}

// warnOfCredentials covers the commands in which the kubelet takes nothing from a Secret.
func (s *service) warnOfCredentials() {
	const message = "it holds a credential, which shows in the pod's spec and in what render prints; pass that in `environment`, and have a shell read it as $$NAME"
	if check := s.spec.Healthcheck(); check != nil && !s.spec.IsJob() && s.holdsCredential(check.Command()...) {
		s.warn("healthcheck.test", message)
	}
	for _, key := range []string{"post_start", "pre_stop"} {
		for i, hook := range map[string][]types.ServiceHook{"post_start": s.spec.Compose.PostStart, "pre_stop": s.spec.Compose.PreStop}[key] {
			if s.holdsCredential(hook.Command...) {
				s.warn(key+"."+strconv.Itoa(i), message)
			}
		}
	}
}
