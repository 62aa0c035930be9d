package catalog

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"tutti/internal/source/composefile"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// Target looks a name up in a project, if one is at hand, then in the user's file of targets, then among the
// built-in names. It returns nil if none has it.
func (l *Library) Target(ctx context.Context, project *composefile.Options, name string) (target *stack.Target, err error) {
	if name == "" || name == string(stack.Local) {
		return &stack.Target{Name: string(stack.Local), Type: stack.Local}, nil
	}
	if project != nil {
		target, err = composefile.ProjectTarget(ctx, *project, name)
	}
	if target == nil && err == nil {
		target, err = composefile.FileTarget(ctx, l.home.Targets(), l.env, name)
	}
	if target == nil && err == nil && (name == string(stack.Kubernetes) || name == string(stack.Triton)) {
		target = &stack.Target{Name: name, Type: stack.TargetType(name)}
	}
	return target, err
}

// UnknownTarget words that Target has found nothing.
func (l *Library) UnknownTarget(name string) error {
	return stack.Invalidf("no target is named %q; define it in %s, or under x-tutti.targets in the Compose file of this folder", text.Escape(name), l.home.Targets())
}

// OwnTarget returns a target that the app defines, or nil. Even to look at it needs consent to the privilege.
func (a *App) OwnTarget(ctx context.Context, name string, given map[string]string) (*stack.Target, stack.Privilege, error) {
	sandbox := &composefile.Sandbox{Source: a.source, Dir: nowhere(a.source).Folder.Work(), Values: map[string]string{}}
	for _, input := range a.Inputs {
		if value, answered := given[input.Name]; answered && !input.hides(value) {
			sandbox.Values[input.Name] = value
		} else if input.Default != nil && !input.leftToFile {
			sandbox.Values[input.Name] = *input.Default
		}
	}
	target, err := composefile.ProjectTarget(ctx, sandbox.Options("app"), name)
	if target == nil || err != nil {
		return nil, stack.Privilege{}, err
	}
	return target, stack.Privilege{What: fmt.Sprintf("it goes to the target %s, which it defines itself", name), Detail: describeTarget(*target)}, nil
}

// describeTarget spells out every setting, since any may matter: a patch can do all that a privilege can.
func describeTarget(target stack.Target) string {
	var settings map[string]json.RawMessage
	data, _ := json.Marshal(target) // it was decoded from JSON
	_ = json.Unmarshal(data, &settings)
	var parts []string
	for _, key := range stack.SetFields(target) {
		if value, shown := settings[key]; shown {
			parts = append(parts, key+" "+withoutCredentials(string(value)))
		}
	}
	return strings.Join(parts, ", ")
}
