package composefile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/compose-spec/compose-go/v2/loader"

	"tutti/internal/stack"
)

// AppNeed is a catalog's app that `uses` or `requires` names.
type AppNeed struct {
	// App is NAME or CATALOG/NAME, and Stack the name of its instance.
	App, Stack string
	Inputs     map[string]string
	// By names the instance that needs it. It is empty for the user's own project.
	By string
}

// AppFinder returns the options that load an app's instance.
type AppFinder func(context.Context, AppNeed) (Options, error)

// InstanceName is what an app's instance is called unless someone says otherwise.
func InstanceName(app string) string {
	return loader.NormalizeProjectName(strings.ReplaceAll(app[strings.LastIndex(app, "/")+1:], ".", "-"))
}

// appName matches an entry of `requires` that names an app, unless there is such a path.
var appName = regexp.MustCompile(`^([a-z0-9][a-z0-9_-]*/)?[a-z0-9][a-z0-9_-]*$`)

// writtenRequirement is an entry of `requires`: a path, or a mapping.
type writtenRequirement struct{ writtenUse }

func (w *writtenRequirement) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &w.Path) == nil {
		return nil
	}
	return json.Unmarshal(data, &w.writtenUse)
}

// writtenInput is text, a number or a boolean.
type writtenInput string

func (w *writtenInput) UnmarshalJSON(data []byte) error {
	if strings.ContainsAny(string(data[:1]), `"n[{`) {
		return json.Unmarshal(data, (*string)(w))
	}
	*w = writtenInput(data)
	return nil
}

func inputTexts(written map[string]writtenInput) map[string]string {
	texts := map[string]string{}
	for name, value := range written {
		texts[name] = string(value)
	}
	return texts
}

// linkTo finds the stack that starts on demand for an entry.
func (l *Loaded) linkTo(at path, written writtenUse) (stackLink, error) {
	switch {
	case written.App == "" && l.options.sandbox != nil:
		return stackLink{}, l.origins.errorf(at, "an app cannot start a stack by its path; name a catalog's app, as in {app: postgres}")
	case written.App == "":
		return l.locate(at, written.Path, written.Stack)
	}
	need := &AppNeed{App: written.App, Stack: cmp.Or(written.Stack, InstanceName(written.App)), Inputs: inputTexts(written.Inputs)}
	if l.options.sandbox != nil {
		need.By = l.identity.Name
	}
	if need.Stack == l.identity.Name {
		return stackLink{}, l.origins.errorf(at, "its instance would be named %s, as this stack is; set `stack` to another name", need.Stack)
	}
	return stackLink{Use: stack.Use{Stack: need.Stack}, at: at, app: need}, nil
}

// open gives the link to an app its options. That is left to the commands that load the other stack.
func (l *Loaded) open(ctx context.Context, k stackLink) (_ stackLink, err error) {
	if k.app == nil {
		return k, nil
	}
	if l.options.Apps == nil {
		return k, fmt.Errorf("the app %s is needed, but no catalog is at hand", k.app.App)
	}
	k.options, err = l.options.Apps(ctx, *k.app)
	if _, invalid := errors.AsType[*stack.InputError](err); invalid {
		err = l.origins.errorf(k.at, "%s", strings.Join(strings.Fields(err.Error()), " "))
	}
	return k, err
}
