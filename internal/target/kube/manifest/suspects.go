package manifest

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"tutti/internal/secret"
	"tutti/internal/stack"
)

// A value that may be a credential is moved into a Secret where there is a way, and is never a reason to refuse.

// movesSuspects is false where that would replace a running pod, which is worth it only to keep a value out of Git.
func (s *service) movesSuspects() bool { return s.Target.Type == stack.GitOps || !s.isSettled() }

// isSuspect reports whether a config may hold a credential.
func (m *mounter) isSuspect(file stack.File) bool {
	files := append(slices.Clone(m.Copies[file.Path].Files), stack.CopiedFile{Path: file.Name, Content: []byte(file.Content)})
	return m.movesSuspects() && slices.ContainsFunc(files, m.looksSecret)
}

// suspects lists the plain words from variables with a credential's name, and the values of options and labels with such a name.
func (s *service) suspects() []string {
	if !s.movesSuspects() {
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
