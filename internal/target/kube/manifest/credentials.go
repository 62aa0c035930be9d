package manifest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	corev1 "k8s.io/api/core/v1"

	"tutti/internal/secret"
)

func holdsAny(values []string, texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool {
		return slices.ContainsFunc(values, func(value string) bool { return strings.Contains(text, value) })
	})
}

// credentialIn reports whether a text holds any of some credentials, and whether that is more than a plain word.
func (t *translation) credentialIn(text string, credentials []string) (held, sure bool) {
	for _, value := range credentials {
		if strings.Contains(text, value) && !t.isPublic(value) {
			held, sure = true, sure || !secret.IsPlain(value)
		}
	}
	return held, sure
}

// findCredentials lists the values to keep out of a pod's spec, longest first.
func (s *service) findCredentials() []string {
	found := append(s.sureCredentials(), s.suspects()...)
	slices.SortFunc(found, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	return slices.Compact(found)
}

func (s *service) commandWords() []string {
	words := slices.Concat(s.spec.Compose.Entrypoint, s.spec.Compose.Command)
	if check := s.spec.Healthcheck(); check != nil {
		words = append(words, check.Command()...)
	}
	return words
}

// sureCredentials lists the interpolated credentials, and those among the service's variables, secrets and URLs.
// It leaves out plain words.
func (s *service) sureCredentials() []string {
	values := secret.Values(s.Credentials).WithVariables(s.spec.Compose.Environment)
	for _, file := range s.spec.Files {
		content := file.Content
		if copied := s.Copies[file.Path].Files; len(copied) == 1 {
			content = string(copied[0].Content)
		}
		if content = strings.TrimSpace(content); file.Secret && len(content) <= secret.Longest && !strings.Contains(content, "\n") {
			values = values.Add(content)
		}
	}
	for _, word := range s.commandWords() {
		for _, password := range (secret.Values{}).With("", word) {
			if !strings.Contains(password, "$") { // else a shell fills it in
				values = values.Add(password)
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(values), secret.IsPlain)
}

// hideArguments moves each word of a command that holds a credential into the Secret. The kubelet puts it back.
func (e *environment) hideArguments(container *corev1.Container, written *types.ContainerSpec) {
	for _, word := range slices.Concat(written.Entrypoint, written.Command) {
		if !holdsAny(e.Credentials, word) && !holdsAny(e.credentials, word) {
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

// hideInActions covers probes and hooks, in which the kubelet takes nothing from a Secret.
func (e *environment) hideInActions(container *corev1.Container) {
	var check []string
	for _, probe := range []*corev1.Probe{container.ReadinessProbe, container.StartupProbe, container.LivenessProbe} {
		switch {
		case probe == nil:
		case probe.Exec != nil:
			if check == nil {
				check = e.throughShell("healthcheck.test", e.spec.Healthcheck().Command())
			}
			probe.Exec.Command = literal(check)
		case probe.HTTPGet != nil:
			const advice = "it holds what looks like a credential, for all who can list pods to see; use a `healthcheck`, whose credentials go into a Secret"
			if held, sure := e.credentialIn(probe.HTTPGet.Path, e.credentials); sure {
				e.refuse("x-tutti.ready.http", advice)
			} else if held {
				e.warn("x-tutti.ready.http", advice)
			}
		}
	}
	if container.Lifecycle == nil {
		return
	}
	for i, hook := range []*corev1.LifecycleHandler{container.Lifecycle.PostStart, container.Lifecycle.PreStop} {
		if hook != nil && hook.Exec != nil {
			hook.Exec.Command = e.throughShell([]string{"post_start", "pre_stop"}[i], hook.Exec.Command)
		}
	}
}

// throughShell moves a command's credentials into the Secret, and has a shell put them back.
func (e *environment) throughShell(field string, command []string) []string {
	if !holdsAny(e.credentials, command...) {
		return command
	}
	if command[0] != "/bin/sh" {
		e.warn(field, "it holds a credential, which only a shell can take from a Secret, so the image needs /bin/sh")
	}
	script, helpers := []string{"exec"}, map[string]string{}
	for _, word := range command {
		var quoted strings.Builder
		start := 0
		for at := 0; at < len(word); at++ {
			i := slices.IndexFunc(e.credentials, func(value string) bool { return strings.HasPrefix(word[at:], value) })
			if i < 0 {
				continue
			}
			value := e.credentials[i]
			if helpers[value] == "" {
				helpers[value] = e.helper()
				e.addText(helpers[value], variable{value: value})
			}
			quoted.WriteString(shellWords(word[start:at]) + strconv.Quote("$"+helpers[value]))
			start = at + len(value)
			at = start - 1
		}
		script = append(script, quoted.String()+shellWords(word[start:]))
	}
	return []string{"/bin/sh", "-c", strings.Join(script, " ")}
}
