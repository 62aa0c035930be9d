package composefile

import (
	"cmp"
	"context"
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/consts"
	"go.yaml.in/yaml/v4"

	"tutti/internal/resource"
	"tutti/internal/stack"
)

// MaxInputs bounds the variables of an app.
const MaxInputs = 1000

// App is what can be told of a catalog's app before it has its inputs.
type App struct {
	Title       string `json:"title"`
	Description string `json:"description"`
	Icon        string `json:"icon"`
	// Inputs is a JSON Schema, if the file has one, and Order lists its properties as they are written.
	Inputs json.RawMessage `json:"inputs"`
	Order  []string        `json:"-"`

	// Text and Model are the main file.
	Text  string `json:"-"`
	Model Model  `json:"-"`
	// Services are that file's, in its order.
	Services []string `json:"-"`
	// Variables are those of all its files.
	Variables []AppVariable `json:"-"`
}

// AppVariable sums up the uses of one variable.
type AppVariable struct {
	Name string
	// Default is the first that is given, as it is written. Preset is set if it comes from .env, and so holds for every use.
	Default *string
	Preset  bool
	// Required is set by ${NAME:?Reason}, and Bare by a use that has no default.
	Required, Bare bool
	Reason         string
}

// Describe reads an app without loading it.
func (s *Sandbox) Describe(ctx context.Context) (*App, error) {
	r := newReader(ctx, s.Options("app"))
	defer r.collectWarnings()()
	id, err := r.identify()
	if err != nil {
		return nil, err
	}
	documents, err := r.topDocuments(id.Files...)
	if err != nil {
		return nil, err
	}
	d := &describer{reader: r, app: &App{}, seen: map[string]bool{}}
	for _, document := range documents {
		model, err := d.add(id.Dir, document)
		if err == nil {
			err = d.readEntry(document, model)
		}
		if err != nil {
			return nil, err
		}
		if d.app.Model == nil {
			d.app.Model, d.app.Text, d.app.Services = model, document.source.text, keysAt(document.root, "services")
		}
	}
	if len(treeAt(d.app.Model, "services")) == 0 && d.app.Model["include"] == nil {
		file, _ := s.onDisk(id.Files[0]) // it has just been read
		return nil, stack.Invalidf("%s: it has no services; an app is a Compose file", shortPath(file))
	}
	for i, variable := range d.app.Variables {
		if value, set := id.Env[variable.Name]; set {
			d.app.Variables[i] = AppVariable{Name: variable.Name, Default: &value, Preset: true}
		}
	}
	return d.app, nil
}

type describer struct {
	*reader
	app  *App
	seen map[string]bool
}

func (d *describer) readEntry(document *document, model tree) error {
	written, present := treeAt(model, extensionKey)["app"]
	if !present {
		return nil
	}
	at, where := path{extensionKey, "app"}, document.origins()
	if err := tuttiSchema.check(where, nest(at, written)); err != nil {
		return err
	}
	data, err := json.Marshal(asJSON(written))
	if err != nil || json.Unmarshal([]byte(strings.ReplaceAll(string(data), "$$", "$")), d.app) != nil {
		return where.errorf(at, "%v", errShape)
	}
	if d.app.Inputs != nil {
		if _, err := resource.CompileSchema(string(d.app.Inputs)); err != nil {
			return where.errorf(at.to("inputs"), "not a valid JSON Schema: %v", err)
		}
	}
	d.app.Order = append(d.app.Order, keysAt(document.root, extensionKey, "app", "inputs", "properties")...)
	return nil
}

// keysAt lists the keys of a mapping in the order in which they are written.
func keysAt(node *yaml.Node, at ...string) (keys []string) {
	for _, key := range at {
		_, node = child(node, key)
	}
	for key := range pairs(node) {
		keys = append(keys, key.Value)
	}
	return keys
}

// add notes the variables of a document, and of the files that it names.
func (d *describer) add(dir string, document *document) (tree, error) {
	if err := d.budget.spend(document.size); err != nil {
		return nil, document.source.errorf(document.root.Line, "%v", err)
	}
	if err := d.countServices(document); err != nil {
		return nil, err
	}
	model, err := document.decode()
	if err != nil {
		return nil, err
	}
	known := len(d.app.Variables)
	if d.walk(nil, model); len(d.app.Variables) > MaxInputs {
		return nil, document.source.errorf(document.root.Line, "the app has more than %d variables; give it fewer", MaxInputs)
	}
	places := map[string]int{}
	for _, v := range d.app.Variables[known:] {
		places[v.Name] = strings.Index(document.source.text, v.Name)
	}
	slices.SortStableFunc(d.app.Variables[known:], func(a, b AppVariable) int { return places[a.Name] - places[b.Name] })
	for _, included := range listAt(model, "include") {
		for _, name := range pathsIn(included) {
			file := absolute(dir, name)
			d.follow(filepath.Dir(file), file)
		}
	}
	for _, service := range workloads(model) {
		if name, ok := treeAt(service, "extends")["file"].(string); ok {
			d.follow(dir, absolute(dir, name))
		}
		for _, name := range pathsIn(service["env_file"]) {
			if s, err := d.read(absolute(dir, name)); err == nil {
				d.scan(unexpanded.ReplaceAllString(s.text, ""))
			}
		}
	}
	return model, nil
}

// unexpanded matches the lines of an env file in which $ means nothing.
var unexpanded = regexp.MustCompile(`(?m)^\s*(#|[^=\n]*=\s*').*$`)

// pathsIn lists the files of an entry of include or env_file, in any of their forms.
func pathsIn(value any) (names []string) {
	switch v := value.(type) {
	case string:
		return []string{v}
	case tree:
		return pathsIn(v["path"])
	case []any:
		for _, inner := range v {
			names = append(names, pathsIn(inner)...)
		}
	}
	return names
}

// follow passes over a file that has an error, which the load reports with its place.
func (d *describer) follow(dir, file string) {
	if d.seen[file] {
		return
	}
	d.seen[file] = true
	documents, _ := d.documents(file, nil, nil)
	for _, document := range documents {
		_, _ = d.add(dir, document)
	}
}

func (d *describer) walk(at path, value any) {
	key := at.lastKey()
	// An entry with a name and no value takes the variable of that name.
	byName := len(at) > 2 && at[0] == "services" && at[2] != extensionKey && (key == "environment" || key == "args")
	switch v := value.(type) {
	case string:
		if d.scan(v); byName && variableName.FindString(v) == v || len(at) == 3 && key == "environment" && (at[0] == "secrets" || at[0] == "configs") {
			d.note(AppVariable{Name: v, Bare: true})
		}
	case []any:
		for _, inner := range v {
			d.walk(at, inner)
		}
	case tree:
		for name, inner := range sorted(v) {
			switch {
			case byName && inner == nil:
				d.note(AppVariable{Name: name, Bare: true})
			case name == "content" && key == "volumes", name == "app" && len(at) == 1 && key == extensionKey:
			default:
				d.walk(at.to(name), inner)
			}
		}
	}
}

var (
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*`)
	modifier     = regexp.MustCompile(`^:?([-?+])`)
)

// scan notes the variables of a text. compose-go's own search misses those within a default.
func (d *describer) scan(text string) {
	if checkTemplateCost(text) != nil {
		return
	}
	for {
		_, rest, found := strings.Cut(text, "$")
		if !found {
			return
		}
		rest, braced := strings.CutPrefix(rest, "{")
		v := AppVariable{Name: variableName.FindString(rest), Bare: true}
		if text = rest[len(v.Name):]; v.Name == "" {
			text = strings.TrimPrefix(text, "$")
		}
		if match := modifier.FindStringSubmatch(text); braced && match != nil {
			operand := untilClosingBrace(text[len(match[0]):])
			switch v.Bare = false; match[1] {
			case "-":
				v.Default = &operand
			case "?":
				v.Required, v.Reason = true, operand
			}
		}
		d.note(v)
	}
}

func untilClosingBrace(text string) string {
	depth := 0
	for i, c := range text {
		switch c {
		case '{':
			depth++
		case '}':
			if depth--; depth < 0 {
				return text[:i]
			}
		}
	}
	return text
}

func (d *describer) note(use AppVariable) {
	if use.Name == "" || use.Name == "PWD" || use.Name == consts.ComposeProjectName || len(d.app.Variables) > MaxInputs {
		return
	}
	i := slices.IndexFunc(d.app.Variables, func(v AppVariable) bool { return v.Name == use.Name })
	if i < 0 {
		d.app.Variables = append(d.app.Variables, use)
		return
	}
	v := &d.app.Variables[i]
	v.Required, v.Bare, v.Reason = v.Required || use.Required, v.Bare || use.Bare, cmp.Or(v.Reason, use.Reason)
	if stack.Value(v.Default) == "" {
		v.Default = cmp.Or(use.Default, v.Default)
	}
}
