package local

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"tutti/internal/stack"
)

const placementPrefix = "placement/"

// placement is where one service is reached on this machine. It is stored, and outlives a `down` unless that
// takes all the data.
type placement struct {
	Endpoints map[string]address `json:"endpoints,omitempty"`
	// Former holds the endpoints of earlier revisions. They are served for as long as an instance has them, and
	// get their ports back after a rollback.
	Former map[string]address `json:"former,omitempty"`
	// Moved maps an entry of `ports` that was taken to the port that it got instead.
	Moved map[string]int `json:"moved,omitempty"`
	// Open is set while the gateway should listen for the service.
	Open bool `json:"open,omitempty"`
	// Relayed is set from before its relay is made until that is gone.
	Relayed bool `json:"relayed,omitempty"`
	// Bridged holds the ports of its bridge, likewise.
	Bridged map[string]forward `json:"bridged,omitempty"`

	// Named holds what is served by host name, by endpoint or by the number of a port, until it is released.
	// Stack is then the id of its stack, by which others know the owner. Routable is set where this machine reaches
	// the containers' own addresses. Broken holds what the last checks of its sites have found.
	Named    map[string]named              `json:"named,omitempty"`
	Stack    string                        `json:"stack,omitempty"`
	Routable bool                          `json:"routable,omitempty"`
	Broken   map[string]*stack.SiteProblem `json:"broken,omitempty"`

	// Diverted is set while it is intercepted. Detours holds where its endpoints then go, and is remembered so
	// that an IDE's settings hold the next time. Borrowed maps the host ports of its `ports` in the same way.
	Diverted bool           `json:"diverted,omitempty"`
	Detours  map[string]int `json:"detours,omitempty"`
	Borrowed map[int]int    `json:"borrowed,omitempty"`
}

// forward leads to one of the service's own endpoints, to the local names, or else to a port on 127.0.0.1.
type forward struct {
	Own        bool     `json:"own,omitempty"`
	To         int      `json:"to,omitempty"`
	LocalNames bool     `json:"local_names,omitempty"`
	Hosts      []string `json:"hosts,omitempty"`
}

type address struct {
	Port     int            `json:"port"`
	Protocol stack.Protocol `json:"protocol"`
	// Asked is the file's `publish`, and Direct is set where the process itself listens on Port.
	Asked  int  `json:"asked,omitempty"`
	Direct bool `json:"direct,omitempty"`
}

// served reports whether the gateway may have routes for it.
func (p placement) served() bool { return p.Open || len(p.Bridged) > 0 || len(p.heldPaths("")) > 0 }

// NeedsGateway reports whether a stack's notes have an endpoint or a name that only its gateway can serve.
func NeedsGateway(notes map[string]json.RawMessage) bool {
	for key, note := range notes {
		var p placement
		if strings.HasPrefix(key, placementPrefix) && json.Unmarshal(note, &p) == nil && p.Open &&
			(len(p.Named) > 0 || slices.ContainsFunc(slices.Collect(maps.Values(p.Endpoints)), func(a address) bool { return !a.Direct })) {
			return true
		}
	}
	return false
}

func (p placement) all() map[string]address {
	all := map[string]address{}
	maps.Copy(all, p.Former)
	maps.Copy(all, p.Endpoints)
	return all
}

// equal goes by what is stored, where an empty map is the same as none.
func (p placement) equal(other placement) bool {
	a, _ := json.Marshal(p) // plain data always marshals
	b, _ := json.Marshal(other)
	return bytes.Equal(a, b)
}
