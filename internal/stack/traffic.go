package stack

import (
	"cmp"
	"fmt"
	"time"
)

// Exchange is one HTTP request through an endpoint, and its answer. Its credentials are masked, and none of its
// text can steer a terminal.
type Exchange struct {
	// ID is the same while the exchange is open and once it has ended.
	ID string `json:"id"`
	// Time is when the request arrived.
	Time   time.Time `json:"time"`
	Method string    `json:"method"`
	// Path includes the query.
	Path string `json:"path"`
	// Status is 0 if there has been no answer.
	Status int `json:"status"`
	// DurationMS runs to the end of the answer, or to now while the exchange is open.
	DurationMS float64 `json:"duration_ms"`
	// Caller is Peer in a word, or "".
	Caller string `json:"caller"`
	Peer   Peer   `json:"peer,omitzero"`
	Open   bool   `json:"open,omitempty"`
	// Error says why the gateway gave the answer itself, or why the exchange broke off.
	Error      string `json:"error,omitempty"`
	GRPCStatus string `json:"grpc_status,omitempty"`
	Endpoint   string `json:"endpoint"`
	Protocol   string `json:"protocol"`
	// Backend is the address of the replica that answered, and Instance its name.
	Backend  string  `json:"backend,omitempty"`
	Instance string  `json:"instance,omitempty"`
	Request  Message `json:"request"`
	Response Message `json:"response"`
}

// Message is a request or an answer. Headers and bodies are there only if they were asked for.
type Message struct {
	// Size counts the bytes of the body that have passed.
	Size     int64               `json:"size"`
	Headers  map[string][]string `json:"headers,omitempty"`
	Trailers map[string][]string `json:"trailers,omitempty"`
	// HeadersTruncated says that some fields were not kept.
	HeadersTruncated bool   `json:"headers_truncated,omitempty"`
	Body             string `json:"body,omitempty"`
	// BodyTruncated says that Body is only the beginning.
	BodyTruncated bool `json:"body_truncated,omitempty"`
	// BodyOmitted says why a body is not shown, such as "binary".
	BodyOmitted string `json:"body_omitted,omitempty"`
}

// Peer is what is known of a caller.
type Peer struct {
	Instance string `json:"instance,omitempty"`
	// Stack is set for a call from a container of another stack.
	Stack string `json:"stack,omitempty"`
	// Program and PID are those of a host process; Address is that of a container, or of a public site's caller.
	Program string `json:"program,omitempty"`
	PID     int    `json:"pid,omitempty"`
	Address string `json:"address,omitempty"`
}

func (p Peer) String() string {
	if p.Stack != "" {
		return "stack " + p.Stack
	}
	return cmp.Or(p.Instance, p.Program, p.Address)
}

// TrafficQuery selects a service's exchanges.
type TrafficQuery struct {
	Service string `json:"service"`
	// ID keeps only one exchange.
	ID string `json:"id,omitempty"`
	// After is the cursor of the last batch that was seen.
	After string `json:"after,omitempty"`
	// Tail keeps only the last of the exchanges so far; nil keeps all.
	Tail    *int `json:"tail,omitempty"`
	Follow  bool `json:"follow,omitempty"`
	Headers bool `json:"headers,omitempty"`
	Bodies  bool `json:"bodies,omitempty"`
}

// Resume makes the query go on after a batch.
func (q *TrafficQuery) Resume(batch TrafficBatch) {
	if batch.Cursor != "" {
		q.After, q.Tail = batch.Cursor, nil
	}
}

// TrafficBatch is a part of the answer to a TrafficQuery.
type TrafficBatch struct {
	Exchanges []Exchange `json:"exchanges,omitempty"`
	// Missed counts the exchanges before these that were forgotten before a slow follower came to them.
	Missed uint64 `json:"missed,omitempty"`
	// Cursor is opaque. One from another gateway means the beginning.
	Cursor string `json:"cursor,omitempty"`
}

// BeforeAllTraffic is the cursor of a reader who has found no gateway yet.
const BeforeAllTraffic = "start"

// UnrecordedTraffic says which of the service's HTTP endpoints bypass the gateway, and how to change that. It
// is an error if no HTTP passes the gateway at all.
func (s *Service) UnrecordedTraffic() (notes []string, err error) {
	recorded := false
	for _, name := range s.EndpointNames() {
		switch endpoint := s.Tutti.Endpoints[name]; {
		case endpoint.Protocol != HTTP:
		case s.Direct(endpoint):
			notes = append(notes, fmt.Sprintf("callers reach the endpoint %s of %s directly, at its own port %d, so tutti does not see them; "+
				"give the endpoint `port_env` in place of `port`, or a `publish` port that differs, and run `tutti up`", name, s.Name, endpoint.Port))
		default:
			recorded = true
		}
	}
	switch {
	case recorded:
		return notes, nil
	case len(s.Sites) > 0, s.NamesAsked:
		return append(notes, "only the requests to the host names of "+s.Name+" are recorded, not those to its ports"), nil
	case len(notes) > 0:
		return nil, Invalidf("%s", notes[0])
	case len(s.Tutti.Endpoints) > 0:
		return nil, Invalidf("%s has no HTTP endpoint, and tutti does not look into TCP; if %s speaks HTTP, give it `protocol: http` and run `tutti up`",
			s.Name, s.EndpointNames()[0])
	}
	example := "port: 8080"
	if s.Kind() == Process {
		example = "port_env: PORT"
	}
	return nil, Invalidf("%s has no HTTP endpoint, and only traffic through one is recorded; add one, as in `x-tutti: {endpoints: {http: {%s}}}`, and run `tutti up`",
		s.Name, example)
}
