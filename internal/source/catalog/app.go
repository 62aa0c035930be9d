package catalog

import (
	"cmp"
	"context"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"tutti/internal/host/proc"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// Summary is an app's line in a listing. Its texts are someone else's.
type Summary struct {
	Name          string   `json:"name"`
	Catalog       string   `json:"catalog"`
	Title         string   `json:"title"`
	Description   string   `json:"description,omitempty"`
	Icon          string   `json:"icon,omitempty"`
	Documentation string   `json:"documentation,omitempty"`
	Category      string   `json:"category,omitempty"`
	Tags          []string `json:"tags,omitempty"`
	// Problem says why it cannot be installed.
	Problem string `json:"problem,omitempty"`
}

// FullName is the app's name with its catalog's.
func (s Summary) FullName() string { return s.Catalog + "/" + s.Name }

// App is an entry of a catalog, ready to be given its answers.
type App struct {
	Summary
	Inputs []Input `json:"inputs"`
	// Kept is set on an instance's own copy.
	Kept bool `json:"kept,omitempty"`

	// source is its file or folder, and origin that of its catalog.
	source, origin string
	template       *template
	// schema is nil where the inputs are just the file's variables.
	schema *jsonschema.Schema
	// env is the library's.
	env proc.Env
}

// readApp returns the app's name even with an error.
func (l *Library) readApp(ctx context.Context, e entry) (*App, error) {
	app := &App{Summary: Summary{Name: e.name, Catalog: e.catalog.Name, Title: e.name}, source: e.source, origin: e.catalog.Source, env: l.env}
	if e.problem != nil {
		return app, e.problem
	}
	written, err := (&composefile.Sandbox{Source: e.source, Dir: e.source + "#"}).Describe(ctx)
	if err != nil {
		return app, err
	}
	header := readHeader(written.Text)
	app.Title, app.Description, app.Icon = cmp.Or(written.Title, e.name), cmp.Or(written.Description, header["slogan"]), cmp.Or(written.Icon, header["logo"])
	app.Documentation, app.Category = header["documentation"], header["category"]
	for tag := range strings.SplitSeq(header["tags"], ",") {
		if tag = strings.TrimSpace(tag); tag != "" {
			app.Tags = append(app.Tags, tag)
		}
	}
	app.template = readTemplate(written, header)
	if err := app.readInputs(written); err != nil {
		return app, stack.Invalidf("%s: x-tutti.app.inputs: %s", text.Escape(app.FullName()), text.OneLine(err.Error()))
	}
	return app, nil
}

// Preview is what an app comes to on this machine with no answers but samples.
type Preview struct {
	Services   []string          `json:"services"`
	Privileges []stack.Privilege `json:"privileges"`
}

// Preview loads the app. A sample may cause an error, if the app has required inputs.
func (a *App) Preview(ctx context.Context) (Preview, error) {
	preview, samples := Preview{Services: []string{}, Privileges: []stack.Privilege{}}, map[string]string{}
	for _, input := range a.Inputs {
		if input.Required && input.Default == nil && !input.Generated {
			samples[input.Name] = input.sample()
		}
	}
	unchecked := *a
	unchecked.schema = nil
	setup, err := unchecked.Configure(Instance{Name: cmp.Or(composefile.InstanceName(a.Name), "app"), Installation: nowhere(a.source)}, samples)
	if err != nil {
		return preview, err
	}
	loaded, err := composefile.Load(ctx, setup.Options, composefile.Selection{})
	if err != nil {
		return preview, err
	}
	s, _, err := loaded.Stack()
	if err == nil {
		preview.Services, preview.Privileges = s.Names(), append(preview.Privileges, s.App.Privileges...)
	}
	return preview, err
}
