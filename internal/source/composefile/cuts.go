package composefile

import (
	"slices"

	"go.yaml.in/yaml/v4"

	"tutti/internal/text"
)

// cutStyle marks a key, a value or a list's item that has been reported. It is then read as if it were not written.
const cutStyle yaml.Style = 1 << 30

func isCut(node *yaml.Node) bool { return (node.Style|dealias(node).Style)&cutStyle != 0 }

// cut reports whether any culprit was still there.
func cut(list []*fault) (changed bool) {
	for _, f := range list {
		if f.culprit != nil && !isCut(f.culprit) {
			f.culprit.Style |= cutStyle
			changed = true
		}
	}
	return changed
}

func holdsCut(node *yaml.Node) bool {
	return isCut(node) || slices.ContainsFunc(dealias(node).Content, holdsCut)
}

// cutting makes an error that arose in another file, or deep within an entry, cut that whole entry.
func (o origins) cutting(at path, err error) error {
	return each(err, func(f *fault) {
		if f.culprit == nil {
			f.culprit = o.trace(at).mark
		}
	})
}

// wanting marks an error that the lack of some fields could explain.
func (o origins) wanting(err error, fields ...path) error {
	return each(err, func(f *fault) { f.followOn = f.followOn || slices.ContainsFunc(fields, o.mayHaveLost) })
}

// relied lists, for a service's field, the others by whose lack it can look wrong. The key "" is the service itself.
var relied = map[string][]path{
	"":                {{"image"}, {"build"}, {"provider"}, {extensionKey, "process"}},
	"command":         {{extensionKey, "process"}},
	"entrypoint":      {{extensionKey, "process"}},
	"pre_start":       {{extensionKey, "process"}},
	"post_start":      {{extensionKey, "process"}},
	"pre_stop":        {{extensionKey, "process"}},
	"cpus":            {{"deploy", "resources"}},
	"mem_limit":       {{"deploy", "resources"}},
	"mem_reservation": {{"deploy", "resources"}},
	"pids_limit":      {{"deploy", "resources"}},
	"container_name":  {{"profiles"}},
}

// followsFromCut is the rule for every fault: what has lost a part may be faulty for that reason alone.
func (o origins) followsFromCut(at path, found *yaml.Node) bool {
	if len(at) < 2 || at[0] != "services" {
		return found != nil && holdsCut(found)
	}
	field := ""
	if len(at) > 2 {
		field = keyOf(at[2])
	}
	lost := func(other path) bool { return o.mayHaveLost(at[:2].to(other...)) }
	return field != "" && found != nil && holdsCut(found) || slices.ContainsFunc(relied[field], lost)
}

// itemHoldsCut is for a key of a list's item, which the library takes as a whole: a mount's type may need its source.
func (o origins) itemHoldsCut(at path) bool {
	if len(at) < 2 {
		return false
	}
	_, inItem := at[len(at)-2].(item)
	whole := o.trace(at[:len(at)-1]).node
	return inItem && whole != nil && holdsCut(whole)
}

// mayHaveLost reports whether a cut may have taken a field, or a part of it.
func (o origins) mayHaveLost(at path) bool {
	if len(at) > 1 && slices.ContainsFunc(o[owner{keyOf(at[0]), keyOf(at[1])}], func(l layer) bool { return lostUnder(l.value, at[2:]) }) {
		return true // perhaps in a service that this one extends
	}
	return slices.ContainsFunc(o[owner{}], func(root layer) bool {
		_, defined := o[owner{keyOf(at[0]), keyOf(at[min(1, len(at)-1)])}]
		// A definition may have been written without its section, or be in an include that failed.
		return lostUnder(root.value, at) || !defined && (lostUnder(root.value, at[1:]) || lostUnder(root.value, path{"include"}))
	})
}

func lostUnder(node *yaml.Node, at path) bool {
	if node = dealias(node); len(at) == 0 || node.Kind != yaml.MappingNode {
		return holdsCut(node)
	}
	wanted := keyOf(at[0])
	for pair := range slices.Chunk(node.Content, 2) {
		switch key, value := dealias(pair[0]), pair[1]; {
		case isCut(key) || isCut(value):
			misspelt := text.SuggestOr(key.Value, []string{wanted}, "") != "; "
			misplaced := len(at) > 1 && key.Value == at.lastKey()
			if misspelt || misplaced || key.Value == "<<" || key.Value == "extends" {
				return true
			}
		case isMergeKey(key):
			if slices.ContainsFunc(mergedMappings(value), func(merged *yaml.Node) bool { return lostUnder(merged, at) }) {
				return true
			}
		case key.Value == wanted && lostUnder(value, at[1:]):
			return true
		}
	}
	return false
}
