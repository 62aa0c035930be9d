package manifest

import (
	"maps"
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
	if !s.isSettled() {
		values = values.Add(s.Whole.PlainCredentials...).Add(s.writtenOut(words)...)
	}
	return slices.DeleteFunc(slices.Clone(values), func(value string) bool { return setting.MatchString(value) || s.isPublic(value) })
}

// writtenOut lists the passwords that are known only by their place in a command, a label or a file, and their hashes.
func (s *service) writtenOut(words []string) (values secret.Values) {
	c := &s.spec.Compose
	for _, hook := range slices.Concat(c.PostStart, c.PreStop) {
		words = append(words, hook.Command...)
	}
	for _, hook := range c.PreStart {
		words = slices.Concat(words, hook.Entrypoint, hook.Command)
	}
	texts := []string{strings.Join(words, " ")}
	for _, labels := range []map[string]string{c.Labels, c.Annotations, stack.Value(c.Deploy).Labels} {
		texts = slices.AppendSeq(texts, maps.Values(labels))
	}
	for _, file := range s.spec.Files {
		texts = append(texts, file.Content)
		for _, copied := range s.Copies[file.Path].Files {
			texts = append(texts, string(copied.Content))
		}
	}
	for _, volume := range c.Volumes {
		for _, copied := range s.Copies[volume.Source].Files {
			texts = append(texts, string(copied.Content))
		}
	}
	for _, word := range words {
		values = values.With("", word).WithAssigned(word)
	}
	var hashes []string
	for _, text := range texts {
		hashes = append(hashes, passwordHash.FindAllString(text, -1)...)
		for _, match := range passwordByPlace.FindAllStringSubmatch(text, -1) {
			values = values.Add(strings.Trim(match[1], `"'`))
		}
	}
	return slices.DeleteFunc(values, func(value string) bool { return strings.IndexAny(value, "-/$") == 0 }).Add(hashes...)
}

var (
	// passwordByPlace matches the short options of well-known clients, and the words of Redis and SQL.
	passwordByPlace = regexp.MustCompile(`(?im)(?:\b(?:mysql|mariadb)[\w-]*\s(?:[^;|&\n]*?\s)?(?-i:-p)|\b(?:redis|valkey)-cli\s(?:[^;|&\n]*?\s)?-a\s+|\bsshpass\s+-p\s*|` +
		`\bcurl\s(?:[^;|&\n]*?\s)?(?:-u|--user)[\s=]*["']?[^\s:]+:|^\s*(?:requirepass|masterauth)\s+|\b(?:identified\s+by|(?:with|login|encrypted)\s+password)\s+)("[^"]*"|'[^']*'|[^\s;]+)`)
	passwordHash   = regexp.MustCompile(`(?:\$(?:apr1|2[abxy]?|[156y]|argon2\w+)\$|\{S?SHA\})[\w./$+=-]{16,}`)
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
