package composefile

import (
	_ "embed"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/compose-spec/compose-go/v2/schema"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Schema is the JSON Schema of x-tutti. It applies to a whole Compose file, and leaves other keys alone.
//
//go:embed x-tutti.schema.json
var Schema []byte

var (
	composeSchema = sync.OnceValue(func() *jsonschema.Schema { return mustCompile(schema.Schema) })
	tuttiSchema   = sync.OnceValue(func() *jsonschema.Schema { return mustCompile(string(Schema)) })
)

// mustCompile is for the schemas that are built in.
func mustCompile(source string) *jsonschema.Schema {
	const location = "urn:tutti:schema"
	compiler := jsonschema.NewCompiler()
	parsed, err := jsonschema.UnmarshalJSON(strings.NewReader(source))
	if err == nil {
		err = compiler.AddResource(location, parsed)
	}
	if err != nil {
		panic(err)
	}
	return compiler.MustCompile(location)
}

func (o origins) validate(against *jsonschema.Schema, model tree) error {
	instance := asJSON(model)
	failure, failed := against.Validate(instance).(*jsonschema.ValidationError) //nolint:errorlint // never wrapped
	if !failed {
		return nil
	}
	v := o.firstViolation(against, instance, failure)
	return o.faultf(v.at, "%s", v.message())
}

func (r *reader) validateExtensions(model tree) error {
	services := tree{}
	for name, service := range treeAt(model, "services") {
		if extension, ok := treeAt(service)[extensionKey]; ok {
			services[name] = tree{extensionKey: extension}
		}
	}
	if len(services) == 0 && model[extensionKey] == nil {
		return nil
	}
	return r.origins.validate(tuttiSchema(), tree{"services": services, extensionKey: model[extensionKey]})
}

// asJSON copies a value, with text for the scalars that YAML has and JSON lacks.
func asJSON(value any) any {
	switch v := value.(type) {
	case tree:
		mapping := make(tree, len(v))
		for key, inner := range v {
			mapping[key] = asJSON(inner)
		}
		return mapping
	case []any:
		list := make([]any, len(v))
		for i, inner := range v {
			list[i] = asJSON(inner)
		}
		return list
	case time.Time:
		return v.Format(time.RFC3339Nano)
	case float32:
		return asJSON(float64(v))
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Sprint(v)
		}
	}
	return value
}
