package composefile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"tutti/internal/resource"
	"tutti/internal/text"
)

// violation is one way in which a value fails a schema.
type violation struct {
	at    path
	value any
	kind  jsonschema.ErrorKind
	// schemas are all that describe the value.
	schemas []*jsonschema.Schema
	// unknown is a key of the value that the schemas do not have.
	unknown *string
	line    int
}

// violations picks those to report, one for a value. Unknown keys go alone, since a misspelling explains the rest.
func (o origins) violations(root *jsonschema.Schema, instance any, leaves []*jsonschema.ValidationError) []violation {
	var unknown, all []violation
	// A value with the type of one alternative fails the others by its type alone, which says nothing.
	rightType := map[string]bool{}
	for _, leaf := range leaves {
		location := leaf.InstanceLocation
		switch leaf.ErrorKind.(type) {
		case *kind.Type, *kind.FalseSchema:
		default:
			rightType[strings.Join(location, "\x00")] = true
		}
		for i := range location {
			rightType[strings.Join(location[:i], "\x00")] = true
		}
	}
	for _, leaf := range leaves {
		location := leaf.InstanceLocation
		switch k := leaf.ErrorKind.(type) {
		case *kind.AdditionalProperties:
			unknown = append(unknown, unknownKeys(violationAt(root, instance, location, k), k.Properties...)...)
		case *kind.FalseSchema:
			if parent := violationAt(root, instance, location[:len(location)-1], k); treeAt(parent.value) != nil { // a list has no keys
				unknown = append(unknown, unknownKeys(parent, location[len(location)-1])...)
			}
		case *kind.Type:
			if !rightType[strings.Join(location, "\x00")] {
				all = append(all, violationAt(root, instance, location, k))
			}
		default:
			all = append(all, violationAt(root, instance, location, k))
		}
	}
	if len(unknown) > 0 {
		all = unknown
	} else if len(all) == 0 {
		leaf := leaves[0]
		return []violation{violationAt(root, instance, leaf.InstanceLocation, leaf.ErrorKind)}
	}
	for i := range all {
		_, all[i].line = o.find(all[i].at)
	}
	slices.SortStableFunc(all, func(a, b violation) int {
		return cmp.Or(cmp.Compare(a.line, b.line), cmp.Compare(fmt.Sprint(a.at...), fmt.Sprint(b.at...)))
	})
	// The alternatives of a schema may each refuse the same value, or a part of it.
	reported, above := map[string]bool{}, map[string]bool{}
	return slices.DeleteFunc(all, func(v violation) bool {
		var prefixes []string
		for i := range v.at {
			prefixes = append(prefixes, fmt.Sprintf("%#v", v.at[:i+1]))
		}
		whole := fmt.Sprintf("%#v", v.at)
		if above[whole] || slices.ContainsFunc(prefixes, func(prefix string) bool { return reported[prefix] }) {
			return true
		}
		for _, prefix := range prefixes {
			above[prefix] = true
		}
		reported[whole] = true
		return false
	})
}

// unknownKeys keeps the keys that no schema has: when one part of an allOf fails, its own keys are refused too.
func unknownKeys(v violation, keys ...string) []violation {
	var all []violation
	for _, key := range keys {
		if len(propertySchemas(v.schemas, key)) == 0 {
			all = append(all, violation{at: v.at.to(entry(key)), value: treeAt(v.value)[key], schemas: v.schemas, unknown: &key})
		}
	}
	return all
}

func violationAt(root *jsonschema.Schema, instance any, location []string, k jsonschema.ErrorKind) violation {
	v := violation{value: instance, kind: k, schemas: alternatives(root)}
	for _, key := range location {
		list, isList := v.value.([]any)
		if !isList {
			v.at, v.value, v.schemas = v.at.to(key), treeAt(v.value)[key], propertySchemas(v.schemas, key)
			continue
		}
		index, _ := strconv.Atoi(key)
		var schemas []*jsonschema.Schema
		for _, s := range v.schemas {
			older, _ := s.Items.(*jsonschema.Schema)
			schemas = append(schemas, alternatives(cmp.Or(s.Items2020, older))...)
		}
		v.at, v.value, v.schemas = v.at.to(item(len(list)-index)), list[index], schemas
	}
	return v
}

// alternatives flattens a schema's references and combinations.
func alternatives(s *jsonschema.Schema) []*jsonschema.Schema {
	if s == nil {
		return nil
	}
	all := []*jsonschema.Schema{s}
	for _, inner := range slices.Concat(s.AllOf, s.AnyOf, s.OneOf, []*jsonschema.Schema{s.Ref}) {
		all = append(all, alternatives(inner)...)
	}
	return all
}

func propertySchemas(schemas []*jsonschema.Schema, key string) []*jsonschema.Schema {
	var all []*jsonschema.Schema
	for _, s := range schemas {
		additional, _ := s.AdditionalProperties.(*jsonschema.Schema)
		all = append(all, alternatives(cmp.Or(s.Properties[key], additional))...)
		for pattern, inner := range s.PatternProperties {
			if pattern.MatchString(key) {
				all = append(all, alternatives(inner)...)
			}
		}
	}
	return all
}

func (v violation) message() string {
	if v.unknown != nil {
		return v.unknownKeyMessage(*v.unknown)
	}
	switch k := v.kind.(type) {
	case *kind.Type:
		return fmt.Sprintf("must be %s, not %s%s", v.wantedTypes(), v.describe(k.Got), v.typeHint())
	case *kind.Enum:
		var choices []string
		for _, choice := range k.Want {
			choices = append(choices, fmt.Sprint(choice))
		}
		return fmt.Sprintf("unknown value %q%s", fmt.Sprint(k.Got), text.Suggest(fmt.Sprint(k.Got), choices))
	case *kind.Required:
		return fmt.Sprintf("%s is missing; add it", k.Missing[0])
	case *kind.Minimum:
		return fmt.Sprintf("must be at least %s, not %v", k.Want.RatString(), v.value)
	case *kind.Maximum:
		return fmt.Sprintf("must be at most %s, not %v", k.Want.RatString(), v.value)
	case *kind.UniqueItems:
		return fmt.Sprintf("items %d and %d are the same; remove one", k.Duplicates[0]+1, k.Duplicates[1]+1)
	case *kind.MinLength:
		if k.Want == 1 {
			return "must not be empty" + v.example()
		}
	case *kind.MinItems:
		if k.Want == 1 {
			return "must not be empty" + v.example()
		}
	case *kind.Pattern:
		return fmt.Sprintf("%q is not valid here%s", k.Got, cmp.Or(v.example(), "; it must match "+k.Want))
	}
	return resource.DescribeViolation(v.kind)
}

func (v violation) unknownKeyMessage(key string) string {
	var known, patterns []string
	for _, s := range v.schemas {
		known = append(known, sortedKeys(s.Properties)...)
		for pattern := range s.PatternProperties {
			if pattern.String() != "^x-" {
				patterns = append(patterns, pattern.String())
			}
		}
	}
	slices.Sort(known)
	switch onService := len(v.at) == 3 && v.at[0] == "services"; {
	case len(known) == 0 && len(patterns) > 0:
		return fmt.Sprintf("%q cannot be a name here; it must match %s", key, slices.Min(patterns))
	case len(known) == 0:
		return fmt.Sprintf("unknown key %q; remove it, as there are none here", key)
	case len(v.at) == 1 && (treeAt(v.value)["image"] != nil || treeAt(v.value)["build"] != nil):
		return fmt.Sprintf("unknown key %q; if it is a service, indent it under `services:`", key)
	case onService && len(violationAt(tuttiSchema.whole(), nil, []string{"services", "any", extensionKey, key}, nil).schemas) > 0:
		return fmt.Sprintf("unknown key %q; put it under %s", key, extensionKey)
	}
	return fmt.Sprintf("unknown key %q%s", key, text.Suggest(key, slices.Compact(known)))
}

var typeNames = map[string]string{
	"object": "a mapping", "array": "a list", "string": "text", "integer": "a whole number", "number": "a number",
	"boolean": "a boolean", "null": "empty",
}

func (v violation) describe(typeName string) string {
	if typeName == "number" || typeName == "boolean" {
		return fmt.Sprint(v.value)
	}
	return typeNames[typeName]
}

func (v violation) wantedTypes() string {
	var names []string
	for _, s := range v.schemas {
		if s.Types == nil {
			continue
		}
		for _, name := range s.Types.ToStrings() {
			if name != "null" && !slices.Contains(names, typeNames[name]) {
				names = append(names, typeNames[name])
			}
		}
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " or " + names[last]
	}
	return strings.Join(names, "")
}

// Compose's schema takes the values of these keys for any text.
var (
	durationKeys   = []string{"interval", "timeout", "start_period", "start_interval", "stop_grace_period", "delay", "window", "monitor"}
	assignmentKeys = []string{"environment", "labels", "args", "annotations", "sysctls"}
)

func (v violation) typeHint() string {
	_, isList := v.value.([]any)
	_, inList := v.at[len(v.at)-1].(item)
	switch wanted := v.wantedTypes(); {
	case v.example() != "":
		return v.example()
	case v.value == nil:
		return "; give it a value, or remove it"
	case slices.Contains(durationKeys, v.at.lastKey()) && wanted == "text":
		return "; write a number with its unit, as in 30s"
	case slices.Contains(assignmentKeys, v.at.lastKey()) && inList:
		return "; write `- NAME=value`, or `NAME: value` with no dash"
	case strings.Contains(wanted, "text") && !isList && (inList || treeAt(v.value) == nil):
		return "; put it in quotes"
	case strings.Contains(wanted, "a list"):
		return "; write each item on its own line, after `- `"
	case strings.Contains(wanted, "a mapping"):
		return "; write `key: value` lines beneath it"
	}
	return "; write a single value"
}

func (v violation) example() string {
	for _, s := range v.schemas {
		if len(s.Examples) > 0 {
			example, _ := json.Marshal(s.Examples[0]) // it was read from JSON
			return "; write it as in " + strings.ReplaceAll(strings.Trim(string(example), `"`), `":`, `": `)
		}
	}
	return ""
}
