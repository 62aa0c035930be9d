package api

import (
	"encoding/json"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"tutti/internal/secret"
)

type node struct {
	Name   string            `json:"name"`
	Inner  []node            `json:"inner"`
	Reason string            `json:"reason"`
	Named  []string          `json:"requires"`
	Lines  []string          `json:"lines"`
	Fields map[string]string `json:"fields"`
	Number int               `json:"number"`
}

func (n node) hidden(hider *secret.Hider) node {
	out := node{Name: n.Name, Reason: hider.Hide(n.Reason), Named: n.Named, Number: n.Number, Fields: map[string]string{}}
	for _, line := range n.Lines {
		out.Lines = append(out.Lines, hider.Hide(line))
	}
	for key, value := range n.Fields {
		out.Fields[key] = hider.Hide(value)
	}
	for _, inner := range n.Inner {
		out.Inner = append(out.Inner, inner.hidden(hider))
	}
	return out
}

func TestSecretsAreHiddenInTextAndNowhereElse(t *testing.T) {
	text := rapid.StringMatching(`(12345|reason|<"\\é>|[":\\{}\[\],\n a])*`)
	var tree func(depth int) *rapid.Generator[node]
	tree = func(depth int) *rapid.Generator[node] {
		return rapid.Custom(func(t *rapid.T) node {
			texts := rapid.SliceOfN(text, 1, 3)
			n := node{Name: text.Draw(t, "name"), Reason: text.Draw(t, "reason"), Named: texts.Draw(t, "named"), Lines: texts.Draw(t, "lines"), Number: 123456}
			if n.Fields = rapid.MapOfN(text, text, 0, 2).Draw(t, "fields"); depth > 0 {
				n.Inner = rapid.SliceOfN(tree(depth-1), 1, 2).Draw(t, "inner")
			}
			return n
		})
	}
	hider := secret.Values{"12345", "reason", `<"\é>`}.Hider()
	rapid.Check(t, func(t *rapid.T) {
		given := tree(2).Draw(t, "document")
		document, _ := json.Marshal(given)
		var got node
		if err := json.Unmarshal(hideInJSON(document, hider), &got); err != nil || !reflect.DeepEqual(got, given.hidden(hider)) {
			t.Fatalf("%v: got %+v\nwant %+v", err, got, given.hidden(hider))
		}
	})
}
