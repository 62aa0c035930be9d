package layout

import (
	"bytes"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"tutti/internal/stack"
)

// kustomizationNames are those that kustomize looks for.
var kustomizationNames = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

const kustomizationStart = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n"

// kustomization holds the fields that say what is applied, and under what names.
type kustomization struct {
	Resources  []string `yaml:"resources"`
	Bases      []string `yaml:"bases"`
	Components []string `yaml:"components"`
	Namespace  string   `yaml:"namespace"`
	NamePrefix string   `yaml:"namePrefix"`
	NameSuffix string   `yaml:"nameSuffix"`
}

// kustomizationIn returns the path of a folder's, or "".
func (f Files) kustomizationIn(dir string) string {
	for _, name := range kustomizationNames {
		if f.has(path.Join(dir, name)) {
			return path.Join(dir, name)
		}
	}
	return ""
}

func (f Files) readKustomization(file string) (k kustomization, err error) {
	if f[file] == nil {
		return k, fmt.Errorf("%s in the repository is no plain file of a readable size; replace it with one", file)
	}
	if err := yaml.Unmarshal(f[file], &k); err != nil {
		return k, fmt.Errorf("%s in the repository cannot be read (%w); fix it there", file, err)
	}
	return k, nil
}

func (k kustomization) entries() []string { return slices.Concat(k.Resources, k.Bases, k.Components) }

func isEntryFor(name string) func(string) bool {
	return func(entry string) bool { return path.Clean(entry) == name }
}

// relist adds a name to a kustomization's resources, or takes it out. It changes only that line where it can, since
// the file is someone else's.
func relist(content []byte, name string, listed bool) ([]byte, error) {
	var document yaml.Node
	var before kustomization
	if err := yaml.Unmarshal(content, &document); err != nil {
		return nil, err
	}
	if err := yaml.Unmarshal(content, &before); err != nil || slices.ContainsFunc(before.entries(), isEntryFor(name)) == listed {
		return content, err
	}
	if len(document.Content) == 0 || document.Content[0].Kind != yaml.MappingNode {
		return fmt.Appendf(slices.Clone(content), "%s%sresources:\n  - %s\n", missingEnd(content), kustomizationStart, scalar(name)), nil
	}
	want := before
	want.Resources, want.Bases = slices.DeleteFunc(slices.Clone(before.Resources), isEntryFor(name)), slices.DeleteFunc(slices.Clone(before.Bases), isEntryFor(name))
	if listed {
		want.Resources = append(want.Resources, name)
	}
	top := document.Content[0]
	// kustomize takes a key in any case, so a second list would replace this one, and Flux would prune all that it has.
	for key := range slices.Chunk(top.Content, 2) {
		if spelt := key[0].Value; spelt != "resources" && strings.EqualFold(spelt, "resources") {
			return nil, fmt.Errorf("line %d: write %s as resources", key[0].Line, spelt)
		}
	}
	var after kustomization
	if edited := editLine(content, top, name, listed); yaml.Unmarshal(edited, &after) == nil && slices.Equal(after.entries(), want.entries()) && after.Resources != nil {
		return edited, nil
	}
	setList(top, "resources", want.Resources)
	if len(before.Bases) > 0 {
		setList(top, "bases", want.Bases)
	}
	return yaml.Dump(&document, yaml.WithIndent(2), yaml.WithLineWidth(-1))
}

func missingEnd(content []byte) string {
	if len(content) == 0 || bytes.HasSuffix(content, []byte("\n")) {
		return ""
	}
	return "\n"
}

// scalar quotes a name that YAML would take for a number or a boolean.
func scalar(name string) string {
	var value any
	if yaml.Unmarshal([]byte(name), &value) == nil && value == name && !slices.Contains([]string{"y", "n", "yes", "no", "on", "off"}, name) {
		return name
	}
	return `"` + name + `"`
}

func entryOf(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == name {
			return mapping.Content[i], mapping.Content[i+1]
		}
	}
	return nil, nil
}

// editLine is right for the usual shapes of the list. Its caller checks the result.
func editLine(content []byte, top *yaml.Node, name string, listed bool) []byte {
	newline := "\n"
	if bytes.Contains(content, []byte("\r\n")) {
		newline = "\r\n"
	}
	lines := slices.Collect(strings.Lines(string(content) + strings.ReplaceAll(missingEnd(content), "\n", newline)))
	key, list := entryOf(top, "resources")
	if key != nil && max(key.Line, list.Line) > len(lines) || list != nil && slices.ContainsFunc(list.Content, func(item *yaml.Node) bool { return item.Line > len(lines) }) {
		return nil // YAML knows more kinds of line break
	}
	switch at := slices.IndexFunc(stack.Value(list).Content, func(item *yaml.Node) bool { return isEntryFor(name)(item.Value) }); {
	case listed && key == nil:
		lines = append(lines, "resources:"+newline, "  - "+scalar(name)+newline)
	case listed && len(list.Content) == 0:
		lines[key.Line-1] = emptyList.ReplaceAllString(lines[key.Line-1], "$1")
		lines = slices.Insert(lines, key.Line, strings.Repeat(" ", key.Column+1)+"- "+scalar(name)+newline)
	case list == nil || !listed && at < 0:
		return nil
	case list.Style&yaml.FlowStyle != 0:
		editFlow(lines, list.Content, at, name)
	case listed:
		last := list.Content[len(list.Content)-1]
		indent, _, _ := strings.Cut(lines[last.Line-1], "-")
		lines = slices.Insert(lines, last.Line, indent+"- "+scalar(name)+newline)
	default:
		// With no list at all, kustomize refuses the file as empty.
		if lines = slices.Delete(lines, list.Content[at].Line-1, list.Content[at].Line); len(list.Content) == 1 && key.Line <= len(lines) {
			lines[key.Line-1] = strings.Replace(lines[key.Line-1], ":", ": []", 1)
		}
	}
	return []byte(strings.Join(lines, ""))
}

var emptyList = regexp.MustCompile(`(:)[ \t]*(?:\[[ \t]*\]|null|~)`)

// editFlow takes the item at an index out of a list in brackets, or adds a name if the index is negative.
func editFlow(lines []string, items []*yaml.Node, at int, name string) {
	item := items[len(items)-1]
	if at >= 0 {
		item = items[at]
	}
	quote := map[yaml.Style]string{yaml.DoubleQuotedStyle: `"`, yaml.SingleQuotedStyle: "'"}[item.Style]
	line, written := []rune(lines[item.Line-1]), quote+item.Value+quote
	start := min(item.Column-1, len(line))
	before := string(line[:start])
	after, found := strings.CutPrefix(string(line[start:]), written)
	switch trimmed := strings.TrimRight(before, " "); {
	case !found:
	case at < 0 && quote != "":
		lines[item.Line-1] = before + written + ", " + quote + name + quote + after
	case at < 0:
		lines[item.Line-1] = before + written + ", " + scalar(name) + after
	case strings.HasSuffix(trimmed, ","):
		lines[item.Line-1] = strings.TrimSuffix(trimmed, ",") + after
	default:
		lines[item.Line-1] = before + strings.TrimLeft(strings.TrimPrefix(after, ","), " ")
	}
}

// setList keeps the items that stay, with their comments.
func setList(mapping *yaml.Node, name string, items []string) {
	_, list := entryOf(mapping, name)
	if list == nil {
		list = &yaml.Node{}
		mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: name}, list)
	}
	earlier := list.Content
	list.Kind, list.Tag, list.Value, list.Alias, list.Content = yaml.SequenceNode, "!!seq", "", nil, nil
	for _, item := range items {
		node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: item}
		if at := slices.IndexFunc(earlier, func(n *yaml.Node) bool { return n.Value == item }); at >= 0 {
			node = earlier[at]
		} else if scalar(item) != item {
			node.Style = yaml.DoubleQuotedStyle
		}
		list.Content = append(list.Content, node)
	}
}
