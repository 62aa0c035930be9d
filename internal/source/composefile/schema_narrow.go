package composefile

import (
	"strings"
	"sync"
	"sync/atomic"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// builtinSchema is compiled only as far as it has to be. Compiling all of one takes longer than everything else
// that a command does with a small file, and a file uses few of its keys.
type builtinSchema struct {
	parsed     func() any
	whole      func() *jsonschema.Schema
	narrowings atomic.Int64
}

func newBuiltinSchema(parse func() any) *builtinSchema {
	parsed := sync.OnceValue(parse)
	return &builtinSchema{parsed: parsed, whole: sync.OnceValue(func() *jsonschema.Schema { return mustCompile(parsed()) })}
}

// mostNarrowings is about how many cost as much as the whole, which then serves every further document.
const mostNarrowings = 4

// check leaves the wording of an error to the whole schema, which knows the keys that might have been meant.
func (s *builtinSchema) check(where origins, model tree) error {
	if s.narrowings.Add(1) <= mostNarrowings {
		if instance := asJSON(model); s.narrowedTo(instance).Validate(instance) == nil {
			return nil
		}
	}
	return where.validate(s.whole(), model)
}

// narrowedTo gives the same verdict on instance as the whole: a property that occurs nowhere in it says nothing.
func (s *builtinSchema) narrowedTo(instance any) *jsonschema.Schema {
	n := narrowing{root: s.parsed(), keys: map[string]bool{}, definitions: tree{}}
	n.noteKeys(instance)
	narrow := treeAt(n.schema(n.root))
	narrow["$defs"] = n.definitions
	return mustCompile(narrow)
}

type narrowing struct {
	root any
	keys map[string]bool
	// definitions holds those that are still referred to.
	definitions tree
}

func (n narrowing) noteKeys(value any) {
	for step, inner := range pieces(value) {
		n.keys[keyOf(step)] = true
		n.noteKeys(inner)
	}
}

// schema copies a schema, or a list of them.
func (n narrowing) schema(value any) any {
	switch v := value.(type) {
	case []any:
		list := make([]any, len(v))
		for i, inner := range v {
			list[i] = n.schema(inner)
		}
		return list
	case tree:
		return n.keywords(v)
	}
	return value
}

func (n narrowing) keywords(schema tree) tree {
	narrow := tree{}
	for keyword, value := range schema {
		switch keyword {
		case "$defs", "title", "description", "examples", "default":
		case "enum", "const":
			narrow[keyword] = value
		case "$ref":
			narrow[keyword] = n.refer(value.(string))
		case "properties", "patternProperties":
			kept := tree{}
			for key, inner := range treeAt(value) {
				if keyword == "patternProperties" || n.keys[key] {
					kept[key] = n.schema(inner)
				}
			}
			narrow[keyword] = kept
		default:
			narrow[keyword] = n.schema(value)
		}
	}
	return narrow
}

// refer gives what a pointer names a definition of its own, since its place in the whole may be left out.
func (n narrowing) refer(pointer string) string {
	keys := strings.Split(pointer, "/")[1:]
	name, last := strings.Join(keys[1:], "."), len(keys)-1
	if _, known := n.definitions[name]; !known {
		n.definitions[name] = true // for one that refers to itself
		n.definitions[name] = n.schema(treeAt(n.root, keys[:last]...)[keys[last]])
	}
	return "#/$defs/" + name
}
