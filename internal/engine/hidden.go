package engine

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"

	"tutti/internal/secret"
	"tutti/internal/stack"
)

// hiddenValues remembers a stack's secrets, also those of earlier revisions, which its logs may still hold.
type hiddenValues struct {
	mu      sync.Mutex
	stale   <-chan struct{}
	read    map[*stack.Service]bool
	earlier bool
	values  secret.Values
	hider   *secret.Hider
}

// Hider hides the secrets that the stack with an id is known to have now. It is cheap to ask for again.
func (e *Engine) Hider(id string) *secret.Hider {
	e.mu.Lock()
	r := e.runners[id]
	e.mu.Unlock()
	if r == nil {
		return secret.Values{}.Hider()
	}
	h := &r.hidden
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stale == nil || isClosed(h.stale) {
		h.stale = r.changed.Wait()
		r.gatherSecrets()
	}
	return h.hider
}

func (r *runner) gatherSecrets() {
	h, header, records := &r.hidden, r.snapshot(), r.allRecords()
	found, read := slices.Clone(h.values), map[*stack.Service]bool{}
	if records == nil { // it has not been opened, and opening is no change
		records, _ = r.engine.store.Records(r.id) // nothing else of it can be read then
		h.stale = nil
	}
	if !h.earlier {
		h.earlier = true
		revisions, _ := r.engine.store.Revisions(r.id) // as above
		for _, revision := range revisions {
			specs, _ := r.engine.store.Specs(r.id, revision.Number)
			for _, spec := range specs {
				found = withSecretsOf(found, header.Name, spec)
			}
		}
	}
	for _, record := range records {
		if read[record.Spec] = true; !h.read[record.Spec] {
			found = withSecretsOf(found, header.Name, record.Spec)
		}
	}
	for _, p := range r.allProvisions() {
		found = found.Add(stack.Value(p.Account).Password)
		found = withGuessed(withGuessed(found, stack.Value(p.Result).Outputs, ""), stack.Value(p.Result).Raw, "")
	}
	for _, value := range header.App.AllSecrets() {
		found = found.Add(value)
	}
	if env := r.lastEnv.Load(); env != nil { // host processes inherit it
		inherited := map[string]string{}
		for _, entry := range *env {
			if name, value, _ := strings.Cut(entry, "="); !strings.HasPrefix(value, "/") {
				inherited[name] = value
			}
		}
		found = withGuessed(found, inherited, "")
	}
	const most = 2000
	if found = found[max(0, len(found)-most):]; h.hider == nil || !slices.Equal(found, h.values) {
		h.values, h.hider = found, found.Hider()
	}
	h.read = read
}

func withSecretsOf(found secret.Values, project string, spec *stack.Service) secret.Values {
	variables := map[string]string{}
	for name, value := range spec.Variables() {
		variables[name] = stack.Value(value)
	}
	var options map[string]json.RawMessage
	_ = json.Unmarshal([]byte(stack.Value(spec.Provider).Options), &options) // most services have none
	for name, raw := range options {
		var value string
		if json.Unmarshal(raw, &value) == nil {
			variables[name] = value
		}
	}
	for _, file := range spec.Files {
		if file.Secret && len(file.Content) <= 8*secret.Longest {
			found = found.Add(file.Content)
		}
	}
	return withGuessed(found, variables, strings.Join([]string{project, spec.Name, spec.Image}, " "))
}

// withGuessed adds the values whose names suggest a secret. A plain word that stands in the open too, as the password
// postgres does in its image, is none.
func withGuessed(found secret.Values, variables map[string]string, open string) secret.Values {
	var guessed secret.Values
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		value := variables[name]
		if guessed = guessed.WithVariables(map[string]*string{name: &value}); !secret.Named(name) && secret.IsPlain(value) {
			open += " " + value
		}
	}
	for _, value := range guessed {
		if !secret.IsPlain(value) || !secret.IsSetting(value) && !strings.Contains(open, value) {
			found = found.Add(value)
		}
	}
	return found
}
