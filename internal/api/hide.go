package api

import (
	"bytes"
	"encoding/json"
	"strings"

	"tutti/internal/secret"
)

// naming holds the keys whose values are names or tutti's own words. A weak password may be spelled like one of them,
// and clients could not work with those hidden. The bytes of a log, which JSON holds in base64, are hidden before.
var naming = map[string]bool{}

func init() {
	for key := range strings.FieldsSeq(`id name stack service instance operation successor for waiting_for requires app catalog input field secrets
		stack_id kind type state phase health outcome action job resource target engine digest plan image_id cursor endpoint host data
		at time began ended since created_at started_at finished_at`) {
		naming[key] = true
	}
}

// hideInJSON hides secrets in the strings of a document as json.Marshal writes it. It covers whatever field a secret
// has got into, so a new field is safe without anyone thinking of it.
func hideInJSON(document []byte, hider *secret.Hider) []byte {
	var (
		out    []byte
		copied int
		// keys holds the key that each open object or list is the value of, and last the one that comes next.
		keys = []string{""}
	)
	for i := 0; i < len(document); i++ {
		switch document[i] {
		case '{', '[':
			keys = append(keys, keys[len(keys)-1])
		case '}', ']':
			keys = keys[:len(keys)-1]
		case '"':
			start := i
			for i++; document[i] != '"'; i++ {
				if document[i] == '\\' {
					i++
				}
			}
			literal, key := document[start:i+1], &keys[len(keys)-1]
			if i+1 < len(document) && document[i+1] == ':' {
				*key = string(literal[1 : len(literal)-1])
			} else if !naming[*key] {
				if hidden := hideInLiteral(literal, hider); hidden != nil {
					out, copied = append(append(out, document[copied:start]...), hidden...), i+1
				}
			}
		}
	}
	if out == nil {
		return document
	}
	return append(out, document[copied:]...)
}

// hideInLiteral returns nil for a string with nothing to hide.
func hideInLiteral(literal []byte, hider *secret.Hider) []byte {
	value := string(literal[1 : len(literal)-1])
	if bytes.IndexByte(literal, '\\') >= 0 {
		_ = json.Unmarshal(literal, &value) // json.Marshal has written it
	}
	hidden := hider.Hide(value)
	if hidden == value {
		return nil
	}
	literal, _ = json.Marshal(hidden) // a string always marshals
	return literal
}
