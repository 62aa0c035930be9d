package composefile

import (
	"iter"
	"maps"
	"slices"
)

// tree is a YAML mapping in the form that compose-go's stages work on.
type tree = map[string]any

// sections are the top-level keys that hold named definitions.
var sections = []string{"services", "jobs", "volumes", "networks", "secrets", "configs", "models"}

// treeAt returns the mapping under the given keys, or nil.
func treeAt(value any, keys ...string) tree {
	mapping, _ := value.(tree)
	for _, key := range keys {
		mapping, _ = mapping[key].(tree)
	}
	return mapping
}

func listAt(mapping tree, key string) []any {
	list, _ := mapping[key].([]any)
	return list
}

// sorted ranges over a map by key, so that the same file always gives the same error.
func sorted[M ~map[string]V, V any](m M) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, key := range sortedKeys(m) {
			if !yield(key, m[key]) {
				return
			}
		}
	}
}

func sortedKeys[M ~map[string]V, V any](m M) []string { return slices.Sorted(maps.Keys(m)) }

// workloads ranges over the services and jobs of a model.
func workloads(model tree) iter.Seq2[path, tree] {
	return func(yield func(path, tree) bool) {
		for _, section := range sections[:2] {
			for name, definition := range sorted(treeAt(model, section)) {
				if !yield(path{section, name}, treeAt(definition)) {
					return
				}
			}
		}
	}
}

func clone(model tree) tree { return treeAt(copyWith(model, func(leaf any) any { return leaf })) }

// copyWith copies mappings and lists, and passes all other values through convert.
func copyWith(value any, convert func(leaf any) any) any {
	switch v := value.(type) {
	case tree:
		mapping := make(tree, len(v))
		for key, item := range v {
			mapping[key] = copyWith(item, convert)
		}
		return mapping
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = copyWith(item, convert)
		}
		return list
	}
	return convert(value)
}

// overlap returns the definitions and top-level values of model that other also has. It shares them.
func overlap(model, other tree) tree {
	shared := tree{}
	for key, value := range other {
		own, ok := model[key]
		if !ok {
			continue
		}
		shared[key] = own
		if slices.Contains(sections, key) && treeAt(own) != nil {
			definitions := tree{}
			for name := range treeAt(value) {
				if definition, ok := treeAt(own)[name]; ok {
					definitions[name] = definition
				}
			}
			shared[key] = definitions
		}
	}
	return shared
}

// store puts the definitions and top-level values of part into model.
func store(model, part tree) {
	for key, value := range part {
		if definitions := treeAt(model, key); definitions != nil && slices.Contains(sections, key) {
			maps.Copy(definitions, treeAt(value))
		} else {
			model[key] = value
		}
	}
}
