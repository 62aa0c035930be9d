package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"tutti/internal/host/background"
)

// Owner is a route of some stack.
type Owner struct {
	// Stack is the stack's id, and Route is "service/endpoint".
	Stack string `json:"stack"`
	Route string `json:"route"`
}

// StackName leaves out the "@" and the engine that may follow the name in an id.
func (o Owner) StackName() string {
	name, _, _ := strings.Cut(o.Stack, "@")
	return name
}

// SiteTakenError means that another stack has a site's host name and path.
type SiteTakenError struct {
	Site  Site  `json:"site"`
	Owner Owner `json:"owner"`
}

func (e *SiteTakenError) Error() string {
	return fmt.Sprintf("%s belongs to the stack %s", e.Site, e.Owner.StackName())
}

// PortUse is what a port is wanted for.
type PortUse string

// The uses of a port.
const (
	ForEndpoint    PortUse = "endpoint"
	ForLocalNames  PortUse = "local-names"
	ForPublicSites PortUse = "public-sites"
)

// PortError means that the gateway cannot listen on a port.
type PortError struct {
	Port int     `json:"port"`
	Use  PortUse `json:"use"`
	// Denied is set if the system does not let this user bind the port. Otherwise it is taken.
	Denied bool `json:"denied,omitempty"`
}

func (e *PortError) Error() string {
	if e.Denied {
		return fmt.Sprintf("port %d may not be bound by this user", e.Port)
	}
	return fmt.Sprintf("port %d is taken", e.Port)
}

// IsPortTaken reports whether err says that something else listens on a route's own port.
func IsPortTaken(err error) bool {
	port, ok := errors.AsType[*PortError](err)
	return ok && port.Use == ForEndpoint && !port.Denied
}

// The types of the problems that carry these errors over the socket.
const (
	siteProblem = "site-taken"
	portProblem = "port"
)

func toProblem(err error) error {
	problem := func(kind string, typed error) error {
		arguments, _ := json.Marshal(typed) // plain data always marshals
		return &background.Problem{Type: kind, Status: http.StatusConflict, Detail: err.Error(), Errors: arguments}
	}
	if site, ok := errors.AsType[*SiteTakenError](err); ok {
		return problem(siteProblem, site)
	}
	if port, ok := errors.AsType[*PortError](err); ok {
		return problem(portProblem, port)
	}
	return err
}

func fromProblem(err error) error {
	if problem, ok := errors.AsType[*background.Problem](err); ok {
		typed := map[string]error{siteProblem: new(SiteTakenError), portProblem: new(PortError)}[problem.Type]
		if typed != nil && json.Unmarshal(problem.Errors, typed) == nil {
			return typed
		}
	}
	return err
}
