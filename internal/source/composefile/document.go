package composefile

import (
	"errors"
	"io"
	"iter"
	"strings"

	"go.yaml.in/yaml/v4"
)

// document is one YAML document of a Compose file. It is within the limits, and its root is a mapping.
type document struct {
	source *source
	root   *yaml.Node
	// size is that of the document with its aliases expanded.
	size size
	// literal is set where a $ is the shell's, and no variable of the file.
	literal bool
}

func (s *source) parse() ([]*document, error) {
	if s.documents != nil {
		return s.documents, nil
	}
	if err := s.screen(); err != nil {
		return nil, err
	}
	var documents []*document
	m := measurer{source: s, anchors: map[*yaml.Node]extent{}}
	for decoder := yaml.NewDecoder(strings.NewReader(s.text)); ; {
		var node yaml.Node
		if err := guard(func() error { return decoder.Decode(&node) }); errors.Is(err, io.EOF) {
			s.documents = documents
			return documents, nil
		} else if err != nil {
			return nil, s.syntaxError(err)
		}
		root := node.Content[0]
		if root.Tag == "!!null" {
			continue
		}
		m.maxNodes += MaxAliasFactor * countWritten(root)
		whole, err := m.measure(root, 1)
		if err != nil {
			return nil, err
		}
		if root.Kind != yaml.MappingNode && s.answers {
			return nil, s.errorf(root.Line, "write each answer as NAME: value, or as NAME=value")
		} else if root.Kind != yaml.MappingNode {
			return nil, s.errorf(root.Line, "a Compose file is a mapping; start it with `services:`")
		}
		documents = append(documents, &document{source: s, root: root, size: whole.size})
	}
}

func countWritten(node *yaml.Node) int {
	count := 1
	for _, inner := range node.Content {
		count += countWritten(inner)
	}
	return count
}

// extent is what a node would come to with its aliases expanded.
type extent struct {
	size
	depth int
}

// measurer works out extents without expanding anything.
type measurer struct {
	source   *source
	maxNodes int
	// anchors lacks an anchor that is still being measured.
	anchors map[*yaml.Node]extent
}

func (m *measurer) measure(node *yaml.Node, level int) (extent, error) {
	whole := extent{size: size{1, len(node.Value)}}
	switch node.Kind {
	case yaml.AliasNode:
		target, measured := m.anchors[node.Alias]
		if !measured {
			return whole, m.source.errorf(node.Line, "*%s is inside its own anchor, so it has no end; move it out", node.Value)
		}
		whole = target
	case yaml.MappingNode, yaml.SequenceNode:
		whole.depth = 1
	}
	if level+whole.depth-1 > MaxDepth {
		return whole, m.source.errorf(node.Line, "this is nested more than %d deep; flatten it", MaxDepth)
	}
	for _, inner := range node.Content {
		part, err := m.measure(inner, level+1)
		if err != nil {
			return whole, err
		}
		whole = extent{whole.plus(part.size), max(whole.depth, part.depth+1)}
		if whole.nodes > m.maxNodes {
			return whole, m.source.errorf(inner.Line, "aliases multiply this file more than %d times; use fewer aliases inside anchors", MaxAliasFactor)
		}
		if err := whole.check(); err != nil {
			return whole, m.source.errorf(inner.Line, "%v", err)
		}
	}
	if node.Anchor != "" {
		m.anchors[node] = whole
	}
	return whole, nil
}

func dealias(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isMergeKey(key *yaml.Node) bool { return key.Tag == "!!merge" }

// mergedMappings lists what the value of a `<<` key brings in. The first to have a key wins.
func mergedMappings(value *yaml.Node) []*yaml.Node {
	if value = dealias(value); value.Kind == yaml.SequenceNode {
		return value.Content
	}
	return []*yaml.Node{value}
}

// pairs yields a mapping's own keys and values, then those that it merges in. Other nodes have none.
func pairs(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if node = dealias(node); node == nil || node.Kind != yaml.MappingNode {
			return
		}
		var merged []*yaml.Node
		for i := 0; i < len(node.Content); i += 2 {
			if key, value := node.Content[i], node.Content[i+1]; isCut(key) || isCut(value) {
				continue
			} else if isMergeKey(key) {
				merged = mergedMappings(value)
			} else if !yield(dealias(key), dealias(value)) {
				return
			}
		}
		for _, mapping := range merged {
			for key, value := range pairs(mapping) {
				if !yield(key, value) {
					return
				}
			}
		}
	}
}

func child(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	for key, value := range pairs(mapping) {
		if key.Value == name {
			return key, value
		}
	}
	return nil, nil
}
