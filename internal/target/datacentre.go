package target

import (
	"context"

	"tutti/internal/stack"
)

// DataCentre says how to reach an account on Triton. It names keys, and holds none.
type DataCentre struct {
	// Target is the name that the user knows it by.
	Target string `json:"target"`
	// URL is CloudAPI's.
	URL     string `json:"url"`
	Account string `json:"account"`
	// User is set for one of the account's sub-users.
	User string `json:"user,omitempty"`
	// KeyFile signs requests, or else the key with the fingerprint KeyID in the SSH agent at the socket Agent.
	KeyFile  string `json:"key_file,omitempty"`
	KeyID    string `json:"key_id,omitempty"`
	Agent    string `json:"agent,omitempty"`
	Insecure bool   `json:"insecure,omitempty"`
}

// String tells one account in one data centre from all others.
func (d DataCentre) String() string { return d.URL + "/" + d.Account }

// Place tells apart the places where stacks of one name may run.
func (c Connection) Place() string {
	if c.Triton != nil {
		return c.Triton.String()
	}
	return c.Host
}

// Mute is a Target that may be unable to read any log.
type Mute interface {
	// NoLogs says why, or returns nil.
	NoLogs() error
}

// Enclosing is a Target whose instances may take their unnamed volumes along when they go.
type Enclosing interface {
	// Enclosed returns the paths of those that are known and may hold data, by the instances' ids.
	Enclosed(ctx context.Context, instances []stack.Instance) map[string][]string
}

// Poller is a Target that has no events to go by.
type Poller interface {
	// Hurry makes it look often, until relax is called.
	Hurry() (relax func())
}
