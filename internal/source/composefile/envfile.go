package composefile

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/docker/cli/pkg/kvfile"
)

// ReadEnvFile reads a file in the syntax of .env. References in it are looked up in env first.
func ReadEnvFile(path string, env map[string]string) (map[string]string, error) {
	r := newReader(context.Background(), Options{})
	defer r.collectWarnings()()
	file, err := filepath.Abs(path)
	if err != nil {
		return nil, r.unreadable(nil, nil, path, err)
	}
	return r.readEnvFiles([]string{file}, env, nil, nil)
}

// readEnvFiles merges the variables of files, of which later ones win. where and at say what named them.
func (r *reader) readEnvFiles(files []string, env types.Mapping, where origins, at path) (map[string]string, error) {
	vars := map[string]string{}
	for _, file := range files {
		s, err := r.read(file)
		if err != nil {
			return nil, r.unreadable(where, at, file, err)
		}
		if err := r.parseEnv(s, vars, env.Resolve); err != nil {
			return nil, err
		}
	}
	return vars, nil
}

type lookupFunc = func(name string) (string, bool)

// parseEnv adds a file's variables to vars. compose-go gets one statement at a time, because its errors quote
// values and mostly lack a line.
func (r *reader) parseEnv(s *source, vars map[string]string, lookup lookupFunc) error {
	metered := r.metered(func(name string) (string, bool) {
		if value, ok := lookup(name); ok {
			return value, true
		}
		value, ok := vars[name]
		return value, ok
	})
	return r.eachStatement(s, statementLength, func(statement string) error {
		if r.plainDollars {
			statement = r.withPlainDollars(statement)
		}
		if err := checkTemplateCost(statement); err != nil {
			return err
		}
		return explainEnvError(dotenv.ParseWithFormat(strings.NewReader(statement+"\n"), "", vars, metered, dotenv.DotEnv))
	})
}

// parseRawEnv reads `format: raw`, which is the syntax of `docker run --env-file`.
func (r *reader) parseRawEnv(s *source, vars map[string]string, lookup lookupFunc) error {
	return r.eachStatement(s, lineLength, func(line string) error {
		name, value, assigned := strings.Cut(line, "=")
		// Only the name goes to Docker's parser, which cannot take a long line.
		if _, err := kvfile.ParseFromReader(strings.NewReader(name+"="), nil); err != nil {
			return errors.New("a variable's name cannot be empty or hold a space; write NAME=value")
		}
		if !assigned {
			value, assigned = r.metered(lookup)(name)
		}
		if assigned {
			vars[name] = value
		}
		return nil
	})
}

// eachStatement skips comments and blank lines. Its errors never quote the line, which may hold a secret.
func (r *reader) eachStatement(s *source, length func(string) int, parse func(statement string) error) error {
	line := 1
	var found faults
	defer r.warnings.at(func() string { return s.position(line) })()
	for rest := s.text; rest != "" && !found.full(); {
		n := len(rest) - len(strings.TrimLeftFunc(rest, unicode.IsSpace))
		switch {
		case n > 0:
		case rest[0] == '#':
			n = lineLength(rest)
		default:
			n = length(rest)
			if err := r.parseStatement(rest[:n], parse); err != nil {
				found.add(&fault{source: s, line: line, problem: oneLinef("%v", err), hidden: true})
				if errors.Is(err, errNotUTF8) || r.budget.used.check() != nil { // which go for the whole file
					return found.err()
				}
			}
		}
		line += strings.Count(rest[:n], "\n")
		rest = rest[n:]
	}
	return found.err()
}

func (r *reader) parseStatement(statement string, parse func(string) error) error {
	if !isText(statement) {
		return errNotUTF8
	}
	if err := parse(statement); err != nil {
		return err
	}
	return r.budget.spend(size{1, len(statement)})
}

func lineLength(s string) int {
	line, _, _ := strings.Cut(s, "\n")
	return len(line)
}

var quotedValue = regexp.MustCompile(`^[^=:\n]*[=:][ \t\v\f\r\x{85}\x{a0}]*["']`)

// statementLength measures the assignment that s starts with: a line, or up to a closing quote.
func statementLength(s string) int {
	opening := quotedValue.FindString(s)
	if opening == "" {
		return lineLength(s)
	}
	for i := len(opening); i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case opening[len(opening)-1]:
			return i + 1
		}
	}
	return len(s)
}

func explainEnvError(err error) error {
	var missing *template.MissingRequiredError
	var invalid *template.InvalidTemplateError
	switch {
	case err == nil:
		return nil
	case errors.As(err, &missing):
		return fmt.Errorf("the variable %s is required; set it in the environment, or earlier in this file", missing.Variable)
	case errors.As(err, &invalid):
		return errors.New("the value has a malformed ${...}; close it, or put the value in single quotes")
	case strings.Contains(err.Error(), ": unterminated quoted value"):
		return errors.New("the value's quote is never closed; close it")
	}
	return errors.New("this is not an assignment; write NAME=value with no spaces or signs in the name, or start a comment with #")
}
