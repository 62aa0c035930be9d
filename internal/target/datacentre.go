package target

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
