package composefile

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// resets lists the keys that a document tagged !reset or !override: what earlier files said there is dropped.
type resets struct {
	here  bool
	below map[string]*resets
}

func (r *resets) add(at []string) {
	for _, key := range at {
		if r.below[key] == nil {
			if r.below == nil {
				r.below = map[string]*resets{}
			}
			r.below[key] = &resets{}
		}
		r = r.below[key]
	}
	r.here = true
}

// apply drops the reset keys from a value that stands at the given keys.
func (r *resets) apply(value any, at ...string) {
	for _, key := range at {
		if r = r.below[key]; r == nil {
			return
		}
	}
	mapping, _ := value.(tree)
	for key, inner := range r.below {
		if inner.here {
			delete(mapping, key)
		} else {
			inner.apply(mapping[key])
		}
	}
}

// decoder turns a document into a tree. The YAML library's own takes quadratic time in a mapping's keys, and
// compose-go's in the uses of an anchor.
type decoder struct {
	source *source
	resets *resets
}

func (d *document) decode() (tree, *resets, error) {
	dec := decoder{source: d.source, resets: &resets{}}
	model, err := dec.mapping(d.root, make([]string, 0, MaxDepth))
	return model, dec.resets, err
}

func (d decoder) value(node *yaml.Node, at []string) (any, error) {
	switch node = dealias(node); {
	case node.Kind == yaml.MappingNode:
		return d.mapping(node, at)
	case node.Kind == yaml.SequenceNode:
		return d.sequence(node, at)
	case node.Tag == "!!str":
		return node.Value, nil
	}
	var scalar any
	if err := guard(func() error { return node.Decode(&scalar) }); err != nil {
		return nil, d.source.errorf(node.Line, "%q is not a %s; remove the tag", node.Value, node.Tag)
	}
	return scalar, nil
}

func (d decoder) sequence(node *yaml.Node, at []string) ([]any, error) {
	list := make([]any, 0, len(node.Content))
	for _, item := range node.Content {
		if dealias(item).Tag == "!reset" {
			continue
		}
		value, err := d.value(item, append(at, "[]"))
		if err != nil {
			return nil, err
		}
		list = append(list, value)
	}
	return list, nil
}

func (d decoder) mapping(node *yaml.Node, at []string) (tree, error) {
	result := make(tree, len(node.Content)/2)
	lines := make(map[string]int, len(node.Content)/2)
	var merged []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		key, value, line := dealias(pair[0]), dealias(pair[1]), pair[0].Line
		switch first, repeated := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			return nil, d.source.errorf(line, "a key must be text; quote a value that starts with { or [")
		case strings.HasPrefix(key.Value, "\u00a0") && key.Style == 0:
			return nil, d.source.errorf(line, "this line is indented with no-break spaces, as web pages have; use plain ones")
		case repeated:
			return nil, d.source.errorf(line, "%q is already set on line %d; keep one of the two", key.Value, first)
		case isMergeKey(key):
			merged = mergedMappings(value)
		case key.Tag != "!!str":
			return nil, d.source.errorf(line, "a key must be text; write %q in quotes", key.Value)
		case value.Tag == "!reset":
			d.resets.add(append(at, key.Value))
		default:
			if value.Tag == "!override" {
				d.resets.add(append(at, key.Value))
			}
			var err error
			if result[key.Value], err = d.value(value, append(at, key.Value)); err != nil {
				return nil, err
			}
		}
		lines[key.Value] = line
	}
	for _, other := range merged {
		if dealias(other).Kind != yaml.MappingNode {
			return nil, d.source.errorf(lines["<<"], "<< merges only mappings; give it an alias of one, or a list of those")
		}
		inherited, err := d.mapping(dealias(other), at)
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
