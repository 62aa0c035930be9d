package intent

import (
	"tutti/internal/core"
	"tutti/internal/source/catalog"
	"tutti/internal/stack"
)

// Wanted is an `up` that is ready to be planned or submitted.
type Wanted struct {
	Ref core.Ref
	// Request lacks only its ID.
	Request core.Request
	Project *Project
	// Reinstall is set where an install finds its instance, or that one's data.
	Reinstall bool

	setup *catalog.Setup
}

// Consent is what an app may not do until the user agrees.
type Consent struct {
	App        string            `json:"app"`
	Privileges []stack.Privilege `json:"privileges"`
}

// Unapproved lists what the app, and the apps that the stack needs, may not do yet. The engine refuses them until
// Approve is called.
func (w *Wanted) Unapproved() (lacking []Consent) {
	for _, s := range w.Request.Stacks() {
		if s.App != nil && len(s.App.Unapproved) > 0 {
			lacking = append(lacking, Consent{s.App.FullName(), s.App.Unapproved})
		}
	}
	return lacking
}

// Approve records that the user has agreed to all that Unapproved lists.
func (w *Wanted) Approve() {
	for _, s := range w.Request.Stacks() {
		if s.App != nil {
			s.App.Unapproved = nil
		}
	}
}

// Explain rewords the engine's refusal of the request: fields get their places in the file, and secret answers
// are hidden.
func (w *Wanted) Explain(err error) error {
	if err = w.Project.Explain(err); w.setup != nil {
		return w.setup.Hide(err)
	}
	return err
}
