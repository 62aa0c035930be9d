package catalog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"tutti/internal/resource"
	"tutti/internal/secret"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// Input is one field of an app's form. Every value is text, whatever its type.
type Input struct {
	Name        string   `json:"name"`
	Title       string   `json:"title,omitempty"`
	Description string   `json:"description,omitempty"`
	Type        string   `json:"type"`
	Default     *string  `json:"default,omitempty"`
	Choices     []string `json:"choices,omitempty"`
	// Required is set if it must have a value, which its default or a generated one may be.
	Required  bool `json:"required"`
	Secret    bool `json:"secret"`
	Generated bool `json:"generated"`

	// declared is set on a property of the schema.
	declared bool
	// leftToFile is set where the file applies the default by itself, perhaps not the same at each use.
	leftToFile bool
	generate   generator
}

// The types of input.
const (
	typeString  = "string"
	typeInteger = "integer"
	typeNumber  = "number"
	typeBoolean = "boolean"
)

// writtenInputs is as much of the schema as a form needs.
type writtenInputs struct {
	Properties map[string]writtenInput
	Required   []string
}

type writtenInput struct {
	Type, Title, Description, Format, Generate string
	Default                                    *scalar
	Enum                                       []scalar
	WriteOnly                                  *bool
	MinLength, MaxLength                       int
}

// scalar is a JSON value as text, with its type.
type scalar struct{ text, kind string }

func (s *scalar) UnmarshalJSON(data []byte) error {
	switch s.text, s.kind = string(data), typeNumber; data[0] {
	case '"':
		s.kind = typeString
		return json.Unmarshal(data, &s.text)
	case 't', 'f':
		s.kind = typeBoolean
	}
	return nil
}

// readInputs takes the schema's properties. Of the file's other variables it takes all where there is no schema,
// and otherwise those that could not do without a value.
func (a *App) readInputs(written *composefile.App) error {
	a.Inputs = []Input{}
	if written.Inputs != nil {
		if err := a.readSchema(written); err != nil {
			return err
		}
	}
	for _, variable := range written.Variables {
		input, special := a.template.inputFor(variable)
		if input.Name == "" {
			continue
		}
		if known := a.input(input.Name); known != nil {
			if input.Generated && known.Default == nil && !known.Generated {
				known.Secret, known.Generated, known.generate = true, true, input.generate
			} else if known.Default == nil && !known.Generated && !known.Required {
				known.Default, known.leftToFile = input.Default, input.leftToFile
			}
			known.Required = known.Required || input.Required
		} else if a.schema == nil || special || input.Required {
			a.Inputs = append(a.Inputs, input)
		}
	}
	return nil
}

func (a *App) input(name string) *Input {
	if i := slices.IndexFunc(a.Inputs, func(input Input) bool { return input.Name == name }); i >= 0 {
		return &a.Inputs[i]
	}
	return nil
}

func plainInput(v composefile.AppVariable) Input {
	input := Input{Name: v.Name, Type: typeString, Description: v.Reason, Required: v.Required, Secret: secret.Named(v.Name)}
	if !v.Required {
		input.Default, input.leftToFile = v.Default, true
	}
	return input
}

func (a *App) readSchema(written *composefile.App) error {
	var inputs writtenInputs
	err := json.Unmarshal(written.Inputs, &inputs)
	if err == nil {
		a.schema, err = resource.CompileSchema(string(written.Inputs), (*jsonschema.Compiler).AssertFormat)
	}
	if err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(inputs.Properties))
	for _, name := range inputs.Required {
		if !slices.Contains(names, name) {
			return fmt.Errorf("%q is required, but is not among the properties%s", name, text.Suggest(name, names))
		}
	}
	for _, name := range slices.Concat(written.Order, names) {
		property, present := inputs.Properties[name]
		if !present || a.input(name) != nil {
			continue
		}
		input, err := property.input(name)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		input.Required = slices.Contains(inputs.Required, name)
		a.Inputs = append(a.Inputs, input)
	}
	return nil
}

func (w writtenInput) input(name string) (Input, error) {
	input := Input{Name: name, Title: w.Title, Description: w.Description, Type: w.Type, declared: true}
	for _, choice := range w.Enum {
		input.Choices, input.Type = append(input.Choices, choice.text), cmp.Or(input.Type, choice.kind)
	}
	if w.Default != nil {
		input.Default, input.Type = &w.Default.text, cmp.Or(input.Type, w.Default.kind)
	}
	if strings.ContainsRune(stack.Value(input.Default), 0) {
		return input, errors.New("its default holds a NUL, which no variable can")
	}
	input.Type = cmp.Or(input.Type, typeString)
	input.Secret = w.Format == "password" || stack.Value(w.WriteOnly) || w.WriteOnly == nil && input.Type == typeString && w.Enum == nil && secret.Named(name)
	if w.Generate == "" {
		return input, nil
	}
	const longest = 4096
	if input.Type != typeString || w.Default != nil || w.Enum != nil || w.MinLength > longest {
		return input, fmt.Errorf("what is generated is a string of up to %d characters, with no default and no choices", longest)
	}
	length, alphabet := max(defaultLength, w.MinLength), alphanumeric
	if w.MaxLength > 0 {
		length = min(length, w.MaxLength)
	}
	if w.Generate == "hex" {
		alphabet = hexDigits
	}
	input.Secret, input.Generated, input.generate = true, true, randomText(alphabet, length)
	return input, nil
}

// sample is a value that does for nearly any use: as a word, a port or a tag.
func (i Input) sample() string {
	switch {
	case len(i.Choices) > 0:
		return i.Choices[0]
	case i.Type == typeBoolean:
		return "false"
	}
	return "1"
}

// Label is how a person is asked for it.
func (i Input) Label() string {
	if i.Title == "" || strings.EqualFold(i.Title, i.Name) {
		return i.Name
	}
	return i.Title + " (" + i.Name + ")"
}
