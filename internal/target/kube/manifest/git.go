package manifest

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tutti/internal/secret"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// unfitForGit makes a Secret of a config that may hold a credential, since a repository never forgets one.
func (m *mounter) unfitForGit(file stack.File) bool {
	files := append(slices.Clone(m.Copies[file.Path].Files), stack.CopiedFile{Path: file.Name, Content: []byte(file.Content)})
	return m.Target.Type == stack.GitOps && slices.ContainsFunc(files, m.looksSecret)
}

// suspects lists what may be a credential too, and is kept out of Git where there is a way: a plain word from a variable
// with a credential's name, and the value of an option or a label with such a name.
func (s *service) suspects() []string {
	if s.Target.Type != stack.GitOps {
		return nil
	}
	values, words := secret.Values(s.Credentials), s.commandWords()
	for _, word := range words {
		for _, match := range optionInScript.FindAllStringSubmatch(word, -1) {
			values = withOption(values, match[1], strings.Trim(match[2], `"'`))
		}
	}
	for i := 1; i < len(words); i++ {
		if option, is := strings.CutPrefix(words[i-1], "--"); is && !strings.Contains(option, "=") {
			values = withOption(values, option, words[i])
		}
	}
	for _, labels := range []map[string]string{s.spec.Compose.Labels, s.spec.Compose.Annotations, stack.Value(s.spec.Compose.Deploy).Labels} {
		for key, value := range labels {
			values = withOption(values, key, value)
		}
	}
	return slices.DeleteFunc(slices.Clone(values), func(value string) bool { return setting.MatchString(value) || s.isPublic(value) })
}

var (
	optionInScript = regexp.MustCompile(`(?:^|\s)--([\w.-]+)[= ]("[^"]*"|'[^']*'|[^\s;]+)`)
	// setting matches what switches a credential on, or says how long it lasts.
	setting = regexp.MustCompile(`(?i)^(?:true|false|none|[0-9]{1,5})$`)
)

// withOption leaves out a value that is the next option, a path, or one that a shell fills in.
func withOption(values secret.Values, name, value string) secret.Values {
	name = strings.NewReplacer("-", "_", "requirepass", "password", "masterauth", "password").Replace(name)
	if secret.NamesPlace(name) || strings.IndexAny(value, "-/$") == 0 {
		return values
	}
	return values.With(name, value)
}

// reviewForGit names what Flux does not honour, and refuses a credential anywhere but in a Secret.
func (t *translation) reviewForGit(services []*service) {
	var dependents []string
	for _, s := range services {
		if s.out.Provider != nil && !s.spec.IsChart() { // tutti runs it, in its turn
			continue
		}
		if s.spec.Tutti.Job == stack.JobAlways {
			s.warn("x-tutti.job", "Flux runs a job again only when it changes, so `always` acts as `on-change`; `tutti restart %s` runs it", s.spec.Name)
		}
		if len(s.spec.Dependencies()) > 0 && s.out.Outputs == nil {
			dependents = append(dependents, s.spec.Name)
		}
		credentials := slices.DeleteFunc(s.sureCredentials(), t.isPublic)
		for _, o := range slices.Concat(s.out.Shared, s.out.Objects) {
			if RefOf(o).Kind != KindSecret && holdsAny(credentials, textsOf(o)...) {
				s.refuse("", "a secret value would enter Git in its %s; pass that in `environment` or `secrets`, which go straight to the cluster", RefOf(o))
			}
		}
	}
	if len(dependents) > 0 {
		t.note(stack.Notice{Message: "Flux does not honour depends_on: it applies all at once, so " + text.List(dependents) + " must bear starting early"})
	}
}

// isPublic is true of a value that is only taken for a credential by its variable's name, as in TOKEN_ISSUER=auth-server.
func (t *translation) isPublic(value string) bool {
	names := []string{t.Name, t.result.Namespace}
	for name, spec := range t.Services {
		names = append(names, name, spec.Image)
	}
	return holdsAny([]string{value}, slices.Concat(names, t.Whole.Volumes, t.Whole.Configs, t.Whole.Secrets)...)
}

// textsOf lists each string in an object.
func textsOf(o Object) (texts []string) {
	var walk func(node any)
	walk = func(node any) {
		switch node := node.(type) {
		case string:
			texts = append(texts, node, strings.ReplaceAll(node, "$$", "$"))
		case []any:
			for _, item := range node {
				walk(item)
			}
		case map[string]any:
			for _, item := range node {
				walk(item)
			}
		}
	}
	walk(plain(o))
	for _, data := range stack.Value(asConfigMap(o)).BinaryData {
		texts = append(texts, string(data))
	}
	return texts
}

func asConfigMap(o Object) *corev1.ConfigMap {
	configMap, _ := o.(*corev1.ConfigMap)
	return configMap
}
