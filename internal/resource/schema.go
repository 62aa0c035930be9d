package resource

import (
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"tutti/internal/stack"
)

// CompileSchema compiles a user's JSON Schema. A reference to another document is an error: nothing is fetched.
func CompileSchema(source string) (*jsonschema.Schema, error) {
	const location = "urn:tutti:provider"
	parsed, err := jsonschema.UnmarshalJSON(strings.NewReader(source))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := compiler.AddResource(location, parsed); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile(location)
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		return nil, errors.New(Misfit(invalid.Err))
	}
	return compiled, err
}

// Misfit words why a value does not fit its schema, on one line.
func Misfit(err error) string {
	failure, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err.Error()
	}
	var reasons []string
	for queue := []*jsonschema.ValidationError{failure}; len(queue) > 0; queue = queue[1:] {
		if leaf := queue[0]; len(leaf.Causes) > 0 {
			queue = append(queue, leaf.Causes...)
		} else {
			reason := leaf.ErrorKind.LocalizedString(message.NewPrinter(language.English))
			if len(leaf.InstanceLocation) > 0 {
				reason = "at " + strings.Join(leaf.InstanceLocation, ".") + ", " + reason
			}
			reasons = append(reasons, reason)
		}
	}
	slices.Sort(reasons)
	return strings.Join(reasons[:min(len(reasons), 4)], "; ")
}

// resultSchema is as much of a result's schema as says which outputs there are.
type resultSchema struct {
	Properties map[string]json.RawMessage
	Additional json.RawMessage `json:"additionalProperties"`
	Patterns   json.RawMessage `json:"patternProperties"`
	AllOf      json.RawMessage
	AnyOf      json.RawMessage
	OneOf      json.RawMessage
	Required   []string
}

func resultSchemaOf(provider *stack.Provider) (schema resultSchema) {
	_ = json.Unmarshal([]byte(provider.Result), &schema) // with no schema, nothing is known
	return schema
}

// OutputNames lists a provider's outputs, or returns nil where only a run can tell.
func OutputNames(provider *stack.Provider) []string {
	switch {
	case provider.Bucket != nil:
		return bucketOutputs
	case provider.Kind == stack.BuiltIn:
		return databaseOutputs
	case provider.Kind == stack.Chart:
		return slices.Sorted(maps.Keys(ChartResult("", "").Outputs))
	}
	schema := resultSchemaOf(provider)
	if len(schema.Properties) == 0 || schema.Additional != nil && string(schema.Additional) != "false" ||
		len(schema.Patterns)+len(schema.AllOf)+len(schema.AnyOf)+len(schema.OneOf) > 0 {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(schema.Required, maps.Keys(schema.Properties)))))
}

var secretMark = regexp.MustCompile(`"writeOnly":\s*true|"format":\s*"password"`)

// markedSecret reports whether the schema says that an output, or a part of it, is a credential.
func markedSecret(provider *stack.Provider, output string) bool {
	return secretMark.Match(resultSchemaOf(provider).Properties[output])
}
