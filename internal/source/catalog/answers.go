package catalog

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"tutti/internal/resource"
	"tutti/internal/secret"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// FieldError is what is wrong with one input. Its message holds no secret.
type FieldError struct {
	// Input is empty for a rule about several.
	Input   string `json:"input"`
	Message string `json:"message"`
	Missing bool   `json:"missing,omitempty"`
}

// InputsError lists every input that is missing or invalid.
type InputsError struct {
	App    string       `json:"app"`
	Errors []FieldError `json:"faults"`
}

func (e *InputsError) Error() string {
	lines := []string{"the inputs of " + text.Escape(e.App) + " are missing or invalid:"}
	for _, field := range e.Errors {
		lines = append(lines, "  "+text.Escape(strings.TrimSpace(field.Input+" "+field.Message)))
	}
	return strings.Join(lines, "\n")
}

func (e *InputsError) Unwrap() error { return &stack.InputError{Message: e.Error()} }

func (e *InputsError) add(field FieldError) {
	if field.Input == "" || !slices.ContainsFunc(e.Errors, func(f FieldError) bool { return f.Input == field.Input }) {
		e.Errors = append(e.Errors, field)
	}
}

func (e *InputsError) addf(input, format string, args ...any) {
	e.add(FieldError{Input: input, Message: fmt.Sprintf(format, args...)})
}

func (e *InputsError) addMissing(input, hint string) {
	e.add(FieldError{Input: input, Message: "is required" + hint, Missing: true})
}

// answer lays the given answers over the earlier ones, and generates what is still lacking. It returns what is to be
// kept, and the variables, which have the defaults too.
func (a *App) answer(earlier, given map[string]string) (answers, variables map[string]string, err error) {
	errs := &InputsError{App: a.FullName()}
	answers, variables = maps.Clone(earlier), map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		switch input, value := a.input(name), given[name]; {
		case input == nil:
			errs.addf(name, "is no input of this app%s", text.Suggest(name, a.inputNames()))
		case !utf8.ValidString(value) || strings.ContainsRune(value, 0):
			errs.addf(name, "must be text in UTF-8")
		case value == "" && input.Generated:
		case value == "" && (input.Type != typeString || input.Choices != nil || input.Default == nil || input.Required):
			delete(answers, name)
		default:
			answers[name] = value
		}
	}
	for _, input := range a.Inputs {
		if input.Generated && given[input.Name] == "" {
			answers[input.Name] = input.generate(answers[input.Name], answers)
		}
	}
	typed := map[string]any{}
	for _, input := range a.Inputs {
		value, answered := answers[input.Name]
		if !answered {
			value = stack.Value(input.Default)
		}
		if value == "" && input.Required {
			errs.addMissing(input.Name, input.hint())
		}
		if !answered && (input.Default == nil || input.leftToFile) {
			continue
		}
		parsed, ok := parse(input.Type, value)
		if !ok {
			errs.addf(input.Name, "must be %s%s", typeWords[input.Type], input.quoted(value))
			continue
		}
		if variables[input.Name] = fmt.Sprint(parsed); input.declared {
			typed[input.Name] = parsed
		}
	}
	if a.schema != nil {
		for _, violation := range resource.Violations(a.schema.Validate(typed)) {
			a.explain(violation, variables, errs)
		}
	}
	if len(errs.Errors) > 0 {
		names := a.inputNames()
		slices.SortStableFunc(errs.Errors, func(x, y FieldError) int { return slices.Index(names, x.Input) - slices.Index(names, y.Input) })
		return nil, nil, errs
	}
	return answers, variables, nil
}

func (a *App) inputNames() (names []string) {
	for _, input := range a.Inputs {
		names = append(names, input.Name)
	}
	return names
}

var (
	typeWords  = map[string]string{typeInteger: "a whole number", typeNumber: "a number", typeBoolean: "true or false"}
	integer    = regexp.MustCompile(`^-?(0|[1-9]\d*)$`)
	number     = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,2})?$`)
	trueWords  = []string{"true", "yes", "y", "on", "1"}
	falseWords = []string{"false", "no", "n", "off", "0"}
)

// parse gives a value the type that the schema's validator takes.
func parse(inputType, value string) (parsed any, ok bool) {
	switch word := strings.ToLower(strings.TrimSpace(value)); inputType {
	case typeInteger:
		word = strings.TrimSuffix(word, ".0")
		return json.Number(word), integer.MatchString(word)
	case typeNumber:
		return json.Number(word), number.MatchString(word)
	case typeBoolean:
		return slices.Contains(trueWords, word), slices.Contains(trueWords, word) || slices.Contains(falseWords, word)
	}
	return value, true
}

func (i Input) hint() string {
	switch {
	case i.Choices != nil:
		return ": one of " + text.List(i.Choices)
	case i.Description != "":
		return ": " + text.OneLine(i.Description)
	case i.Title != "":
		return ": " + text.OneLine(i.Title)
	}
	return ""
}

// quoted ends an error with the value, unless that is a secret.
func (i Input) quoted(value string) string {
	if i.hides(value) {
		return ""
	}
	return fmt.Sprintf(", not %q", text.Printable(value))
}

// hides reports whether an answer is a secret: by its input, or as a URL with a password in it is.
func (i Input) hides(value string) bool { return i.Secret || secret.InText(value) != value }

// explain words one of the validator's findings for its input.
func (a *App) explain(failure *jsonschema.ValidationError, values map[string]string, errs *InputsError) {
	var input Input
	if len(failure.InstanceLocation) > 0 {
		input = stack.Value(a.input(failure.InstanceLocation[0]))
	}
	must := func(format string, args ...any) {
		errs.addf(input.Name, "must %s%s", fmt.Sprintf(format, args...), input.quoted(values[input.Name]))
	}
	switch k := failure.ErrorKind.(type) {
	case *kind.Required:
		for _, name := range k.Missing {
			errs.addMissing(name, stack.Value(a.input(name)).hint())
		}
	case *kind.DependentRequired:
		for _, name := range k.Missing {
			errs.addMissing(name, " with "+k.Prop)
		}
	case *kind.Enum:
		var choices []string
		for _, choice := range k.Want {
			choices = append(choices, fmt.Sprint(choice))
		}
		must("be one of %s", text.List(choices))
	case *kind.Pattern:
		must("match %s", k.Want)
	case *kind.Format:
		must("be a valid %s", k.Want)
	case *kind.MinLength:
		must("have at least %s", text.Count(k.Want, "character"))
	case *kind.MaxLength:
		must("have at most %s", text.Count(k.Want, "character"))
	case *kind.Minimum:
		bound, _ := k.Want.Float64()
		must("be at least %v", bound)
	case *kind.Maximum:
		bound, _ := k.Want.Float64()
		must("be at most %v", bound)
	default:
		errs.addf(input.Name, "does not fit the app's schema: %s", resource.DescribeViolation(k))
	}
}
