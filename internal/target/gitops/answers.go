package gitops

import (
	"context"

	"sigs.k8s.io/yaml"

	"tutti/internal/stack"
)

// answers is the file that says how an instance of an app was installed.
type answers struct {
	App     string            `json:"app"`
	Catalog string            `json:"catalog"`
	Answers map[string]string `json:"answers,omitempty"`
}

// setAnswers leaves those that are there if app is nil.
func (f *folder) setAnswers(app *stack.App) {
	if app != nil {
		f.answers, _ = yaml.Marshal(answers{app.Name, app.Catalog, app.Answers}) // plain data always marshals
	}
}

// Installed implements target.Applier. A file that someone has broken counts as none.
func (t *Target) Installed(ctx context.Context) (*stack.App, error) {
	s, head, err := t.look(ctx, nil)
	if err != nil {
		return nil, advised(err)
	}
	f, err := s.read(head)
	var found answers
	if err != nil || yaml.Unmarshal(f.answers, &found) != nil || found.App == "" {
		return nil, err
	}
	return &stack.App{Name: found.App, Catalog: found.Catalog, Answers: found.Answers}, nil
}
