package stack

import (
	"encoding/json"
	"slices"
)

// Hosts is the `host` of an entry under `expose`: a name, or a list of them. One name is stored and compared as plain text.
type Hosts []string

// UnmarshalJSON leaves out repeats, and the empty names that unset variables give.
func (h *Hosts) UnmarshalJSON(data []byte) error {
	var written []string
	if data[0] == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	err := json.Unmarshal(data, &written)
	*h = nil
	for _, host := range written {
		if host != "" && !slices.Contains(*h, host) {
			*h = append(*h, host)
		}
	}
	return err
}

// MarshalJSON writes a list only for several names, since a teammate's earlier release may read it from a cluster.
func (h Hosts) MarshalJSON() ([]byte, error) {
	if len(h) > 1 {
		return json.Marshal([]string(h))
	}
	return json.Marshal(h.First())
}

// First is the name to use where only one will do, or "".
func (h Hosts) First() string {
	if len(h) == 0 {
		return ""
	}
	return h[0]
}
