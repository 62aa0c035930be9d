package composefile

import (
	"encoding/json"
	"testing"
)

func TestNarrowedSchemasJudgeAsTheWholeDo(t *testing.T) {
	for _, test := range []struct {
		schema *builtinSchema
		file   string
		valid  bool
	}{
		{composeSchema, `{}`, true},
		{composeSchema, `{"service": {}}`, false},
		{composeSchema, `{"services": {"a": {"image": "x", "x-any": 1, "ports": [{"target": 80}], "healthcheck": {"test": ["CMD"]}}}}`, true},
		{composeSchema, `{"services": {"a": {"imag": "x"}}}`, false},
		{composeSchema, `{"services": {"a": {"image": []}}}`, false},
		{composeSchema, `{"services": {"a": {"ports": [{"target": []}]}}}`, false},
		{composeSchema, `{"services": {"a": {"volumes": [{"target": "/x"}]}}}`, false},
		{composeSchema, `{"services": {"a": {"depends_on": {"b": {"condition": "soon"}}}}}`, false},
		{composeSchema, `{"services": {"a": {"deploy": {"resources": {"limits": {"image": "x"}}}}}}`, false},
		{tuttiSchema, `{"services": {"a": {"x-tutti": {"process": true, "endpoints": {"http": {"port": 80}}}}}}`, true},
		{tuttiSchema, `{"services": {"a": {"x-tutti": {"job": "$J"}}}}`, false},
		{writtenSchema, `{"services": {"a": {"x-tutti": {"job": "$J"}}}}`, true},
		{tuttiSchema, `{"x-tutti": {"app": {"title": "a", "description": "b"}}}`, true},
		{tuttiSchema, `{"x-tutti": {"app": {"title": "a", "description": []}}}`, false},
	} {
		var file any
		must(t, json.Unmarshal([]byte(test.file), &file))
		equal(t, "the whole on "+test.file, test.schema.whole().Validate(file) == nil, test.valid)
		equal(t, "the narrowed on "+test.file, test.schema.narrowedTo(file).Validate(file) == nil, test.valid)
	}
}

// A schema has all of its own properties as keys, so this follows every reference in it.
func TestEveryPartOfASchemaCanBeNarrowed(t *testing.T) {
	for _, schema := range []*builtinSchema{composeSchema, tuttiSchema, writtenSchema} {
		equal(t, "properties", len(schema.narrowedTo(schema.parsed()).Properties), len(schema.whole().Properties))
	}
}
