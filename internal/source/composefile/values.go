package composefile

import (
	"context"
	"encoding/json"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"tutti/internal/stack"
)

// ReadValues reads the answers to an app's inputs: a YAML or JSON mapping, or lines of NAME=value. Each value is
// the text as it is written. Errors quote no line, which may hold a secret.
func ReadValues(ctx context.Context, file string, stdin io.Reader) (map[string]string, error) {
	r := newReader(ctx, Options{Stdin: stdin})
	s, err := r.read(file)
	if err != nil {
		return nil, r.unreadable(nil, nil, file, err)
	}
	if !isText(s.text) {
		return nil, r.unreadable(nil, nil, file, errNotUTF8)
	}
	if startsWithAssignment.MatchString(s.text) {
		return s.assignedValues()
	}
	// YAML's parser refuses the surrogate pairs that JSON writes an emoji as.
	if answers := map[string]writtenInput{}; json.Unmarshal([]byte(s.text), &answers) == nil {
		return inputTexts(answers), nil
	}
	s.answers = true
	return s.mappedValues()
}

var (
	startsWithAssignment = regexp.MustCompile(`^(?:\s*#.*\n)*\s*(?:export\s+)?\w+\s*=`)
	assignmentLine       = regexp.MustCompile(`^(?:export\s+)?(\w+)\s*=\s*(?:"([^"]*)"(?:\s+#.*)?|'([^']*)'(?:\s+#.*)?|([^"'\s].*?)?(?:\s+#.*)?)$`)
)

func (s *source) assignedValues() (map[string]string, error) {
	values := map[string]string{}
	for i, line := range strings.Split(s.text, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		match := assignmentLine.FindStringSubmatch(line)
		if match == nil {
			return nil, stack.Invalidf("%s: this is not NAME=value with its quotes closed; for several lines or both kinds of quote, write the file as YAML", s.position(i+1))
		}
		if _, repeated := values[match[1]]; repeated {
			return nil, stack.Invalidf("%s: %s is already set; keep one of the two", s.position(i+1), match[1])
		}
		values[match[1]] = match[2] + match[3] + match[4]
	}
	return values, nil
}

func (s *source) mappedValues() (map[string]string, error) {
	documents, err := s.parse()
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	for _, d := range documents {
		// A mapping's own keys come first, and win over those that it merges in.
		own := map[string]bool{}
		for key, value := range pairs(d.root) {
			if own[key.Value] {
				continue
			}
			own[key.Value] = true
			// A password that starts with ! or & would be taken for a tag or an anchor, with no value.
			if value.Kind != yaml.ScalarNode || !strings.HasPrefix(value.Tag, "!!") || value.Anchor != "" && value.Value == "" {
				return nil, s.errorf(key.Line, "%s must be text, a number or a boolean; put it in quotes", key.Value)
			}
			if values[key.Value] = value.Value; value.Tag == "!!null" {
				values[key.Value] = ""
			}
		}
		if _, err := d.decode(); err != nil {
			return nil, err
		}
	}
	return values, nil
}
