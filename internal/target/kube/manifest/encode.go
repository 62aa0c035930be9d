package manifest

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
	corev1 "k8s.io/api/core/v1"
)

// JSON writes objects as one List, which kubectl takes.
func JSON(objects []Object) ([]byte, error) {
	list := struct {
		APIVersion string           `json:"apiVersion"`
		Kind       string           `json:"kind"`
		Items      []map[string]any `json:"items"`
	}{"v1", "List", []map[string]any{}}
	for _, o := range objects {
		list.Items = append(list.Items, plain(readable(o)))
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(list)
	return out.Bytes(), err
}

// YAML writes objects as a stream of documents.
func YAML(objects []Object) ([]byte, error) {
	var out bytes.Buffer
	for _, o := range objects {
		document, err := yaml.Dump(yamlNode(plain(readable(o))), yaml.WithIndent(2), yaml.WithLineWidth(-1))
		if err != nil {
			return nil, err
		}
		out.WriteString("---\n")
		out.Write(document)
	}
	return out.Bytes(), nil
}

// readable shows the text in a Secret as text.
func readable(o Object) Object {
	secret, ok := o.(*corev1.Secret)
	if !ok {
		return o
	}
	secret = secret.DeepCopy()
	secret.StringData = map[string]string{}
	for key, value := range secret.Data {
		if isText(value) {
			secret.StringData[key] = string(value)
			delete(secret.Data, key)
		}
	}
	return secret
}

// plain returns an object as a tree, without the parts that only its Go type makes it have.
func plain(o Object) map[string]any {
	var tree map[string]any
	data, _ := json.Marshal(o) // the API's types always marshal
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&tree)
	delete(tree, "status")
	// Other empty mappings stay, since in a selector or a volume they mean something.
	walk(tree["spec"], func(node any) {
		fields, _ := node.(map[string]any)
		if resources, ok := fields["resources"].(map[string]any); ok && len(resources) == 0 {
			delete(fields, "resources")
		}
	})
	return tree
}

// walk visits a tree and each node beneath it.
func walk(tree any, visit func(node any)) {
	visit(tree)
	switch node := tree.(type) {
	case map[string]any:
		for _, inner := range node {
			walk(inner, visit)
		}
	case []any:
		for _, inner := range node {
			walk(inner, visit)
		}
	}
}

func yamlNode(tree any) *yaml.Node {
	switch value := tree.(type) {
	case map[string]any:
		node := &yaml.Node{Kind: yaml.MappingNode}
		for _, key := range sortedKeys(value) {
			node.Content = append(node.Content, yamlNode(key), yamlNode(value[key]))
		}
		return node
	case []any:
		node := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range value {
			node.Content = append(node.Content, yamlNode(item))
		}
		return node
	case string:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value, Style: styleOf(value)}
	case json.Number:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: value.String()}
	case bool:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.FormatBool(value)}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
}

// styleOf quotes whatever might not come back as the same text. kubectl reads YAML 1.1, where `no` is a boolean.
func styleOf(text string) yaml.Style {
	odd := strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsPrint(r) })
	switch {
	case text == "" || odd || unicode.IsSpace(rune(text[0])):
		return yaml.DoubleQuotedStyle
	case strings.Contains(text, "\n"):
		return yaml.LiteralStyle
	case !unicode.IsLetter(rune(text[0])) && text[0] != '/':
		return yaml.DoubleQuotedStyle
	}
	switch strings.ToLower(text) {
	case "y", "n", "yes", "no", "on", "off", "true", "false", "null":
		return yaml.DoubleQuotedStyle
	}
	return 0
}
