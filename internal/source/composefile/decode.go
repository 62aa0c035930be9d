package composefile

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// dropResets removes from what earlier files said the keys that a node tags !reset or !override.
func dropResets(earlier tree, node *yaml.Node) {
	for key, value := range pairs(node) {
		name := key.Value
		if _, said := earlier[name]; !said && name == oldDevelopKey { // which adoptOldNames has renamed
			name = "develop"
		}
		if value.Tag == "!reset" || value.Tag == "!override" {
			delete(earlier, name)
		} else if inner := treeAt(earlier, name); inner != nil {
			dropResets(inner, value)
		}
	}
}

// dropResets does the same for one definition of a document.
func (o origins) dropResets(earlier tree, of owner) {
	for _, layer := range o[of] {
		dropResets(earlier, layer.value)
	}
}

// decode turns a document into a tree. The YAML library's own decoder takes quadratic time in a mapping's keys, and
// compose-go's in the uses of an anchor.
func (d *document) decode() (tree, error) { return d.mapping(d.root) }

func (d *document) value(node *yaml.Node) (any, error) {
	switch node = dealias(node); {
	case node.Kind == yaml.MappingNode:
		return d.mapping(node)
	case node.Kind == yaml.SequenceNode:
		return d.sequence(node)
	case node.Tag == "!!str":
		return node.Value, nil
	}
	var scalar any
	if err := guard(func() error { return node.Decode(&scalar) }); err != nil {
		return nil, d.source.errorAt(node, "%q is not a %s; remove the tag", node.Value, node.Tag)
	}
	return scalar, nil
}

func isLeftOut(item *yaml.Node) bool { return dealias(item).Tag == "!reset" || isCut(item) }

func (d *document) sequence(node *yaml.Node) ([]any, error) {
	list := make([]any, 0, len(node.Content))
	for _, item := range node.Content {
		if isLeftOut(item) {
			continue
		}
		value, err := d.value(item)
		if err != nil {
			return nil, err
		}
		list = append(list, value)
	}
	return list, nil
}

func (d *document) mapping(node *yaml.Node) (tree, error) {
	result := make(tree, len(node.Content)/2)
	lines := make(map[string]int, len(node.Content)/2)
	var merged []*yaml.Node
	var mergeKey *yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		if isCut(pair[0]) || isCut(pair[1]) {
			continue
		}
		key, value, line := dealias(pair[0]), dealias(pair[1]), pair[0].Line
		switch first, repeated := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			return nil, d.source.errorAt(pair[0], "a key must be text; quote a value that starts with { or [")
		case strings.HasPrefix(key.Value, "\u00a0") && key.Style == 0:
			return nil, d.source.errorf(line, "this line is indented with no-break spaces, as web pages have; use plain ones")
		case repeated:
			return nil, d.source.errorAt(pair[0], "%q is already set on line %d; keep one of the two", key.Value, first)
		case isMergeKey(key):
			merged, mergeKey = mergedMappings(value), key
		case key.Tag != "!!str":
			return nil, d.source.errorAt(pair[0], "a key must be text; write %q in quotes", key.Value)
		case value.Tag != "!reset":
			var err error
			if result[key.Value], err = d.value(value); err != nil {
				return nil, err
			}
		}
		lines[key.Value] = line
	}
	for _, other := range merged {
		if dealias(other).Kind != yaml.MappingNode {
			return nil, d.source.errorAt(mergeKey, "<< merges only mappings; give it an alias of one, or a list of those")
		}
		inherited, err := d.mapping(dealias(other))
		if err != nil {
			return nil, err
		}
		for key, value := range inherited {
			if _, own := result[key]; !own {
				result[key] = value
			}
		}
	}
	return result, nil
}
