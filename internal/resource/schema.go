package resource

import (
	"cmp"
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
func CompileSchema(source string, options ...func(*jsonschema.Compiler)) (*jsonschema.Schema, error) {
	const location = "urn:tutti:provider"
	parsed, err := jsonschema.UnmarshalJSON(strings.NewReader(source))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	for _, option := range options {
		option(compiler)
	}
	if err := compiler.AddResource(location, parsed); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile(location)
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		return nil, errors.New(summarise(invalid.Err))
	}
	return compiled, err
}

// Violations lists the innermost causes of a validator's error, or nothing for any other error.
func Violations(err error) (all []*jsonschema.ValidationError) {
	failure, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return nil
	}
	for _, cause := range failure.Causes {
		all = append(all, Violations(cause)...)
	}
	if all == nil {
		return append(all, failure)
	}
	return all
}

// DescribeViolation returns the validator's own words.
func DescribeViolation(kind jsonschema.ErrorKind) string {
	return kind.LocalizedString(message.NewPrinter(language.English))
}

// summarise words why a value does not fit its schema, on one line.
func summarise(err error) string {
	var reasons []string
	for _, violation := range Violations(err) {
		reason := DescribeViolation(violation.ErrorKind)
		if len(violation.InstanceLocation) > 0 {
			reason = "at " + strings.Join(violation.InstanceLocation, ".") + ", " + reason
		}
		reasons = append(reasons, reason)
	}
	slices.Sort(reasons)
	return cmp.Or(strings.Join(reasons[:min(len(reasons), 4)], "; "), err.Error())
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
