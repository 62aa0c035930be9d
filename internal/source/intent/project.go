package intent

import (
	"maps"
	"slices"
	"strings"

	"tutti/internal/source/composefile"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// Project is a loaded file, with the stack that it makes on one target.
type Project struct {
	*composefile.Loaded
	Stack *stack.Stack
	// Triton is the target, if it is of that type.
	Triton *stack.Target

	// server is set where the target is of type ssh.
	server bool
}

// Describe puts the file and line before a notice about a field. p may be nil.
func (p *Project) Describe(notice stack.Notice) string {
	if p != nil && notice.Field != "" {
		if place := p.Locate(notice); place != "" {
			return place + ": " + notice.String()
		}
	}
	return notice.String()
}

// line is Describe for any notice that has a place, even if it names no field.
func (p *Project) line(notice stack.Notice) string {
	return text.Escape(strings.TrimPrefix(p.Locate(notice)+": "+notice.String(), ": "))
}

// refusal makes one error of the notices that are fatal, or returns nil for none.
func (p *Project) refusal(notices []stack.Notice) error {
	var lines []string
	var refused []stack.Notice
	for _, notice := range notices {
		if notice.Fatal {
			lines, refused = append(lines, p.line(notice)), append(refused, notice)
		}
	}
	if lines == nil {
		return nil
	}
	return &stack.InputError{Message: strings.Join(lines, "\n"), Refused: refused}
}

// CheckService refuses a name that is not selected.
func (p *Project) CheckService(name string) error {
	if p.Stack.Services[name] == nil {
		return stack.Invalidf("no such service: %s is not among the selected ones%s", text.Escape(name), text.Suggest(name, p.Stack.Names()))
	}
	return nil
}

// BuildSecrets returns the variables that builds read secrets from, which may come from .env.
func (p *Project) BuildSecrets() []string {
	var env []string
	builders := map[string]*stack.Service{}
	maps.Copy(builders, p.Stack.Services)
	maps.Copy(builders, p.Stack.Builders())
	if p.Stack.Away != nil {
		builders = p.Stack.Away.Whole.Builds
	}
	for _, name := range slices.Sorted(maps.Keys(builders)) {
		for _, secret := range builders[name].BuildSecrets {
			if value, set := p.Env[secret.Environment]; set {
				env = append(env, secret.Environment+"="+value)
			}
		}
	}
	return env
}
