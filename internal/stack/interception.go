package stack

import "strconv"

// Interception says that someone else runs a service.
type Interception struct {
	// Token names the lock that the intercepting command holds for as long as it lives.
	Token string `json:"token"`
	// Remote is set on a server. It names the user and the machine that the program runs on.
	Remote  string   `json:"remote,omitempty"`
	Detours []Detour `json:"detours,omitempty"`
}

// Detour sends one port of an intercepted service to a program on this machine. On a server that program is the agent,
// which passes the calls on.
type Detour struct {
	// Endpoint is the endpoint's name, or the number of a port that is no endpoint.
	Endpoint string `json:"endpoint"`
	// Usual is where containers call it, and Port where the program is to listen.
	Usual int `json:"usual"`
	Port  int `json:"port"`
	// Chosen is the port that the user has given for their program, or 0.
	Chosen int `json:"chosen,omitempty"`
	// Variable passes Port to the program, if it is set.
	Variable string `json:"variable,omitempty"`
}

// OfferPort has PORT pass the port of a lone detour, unless the service sets that variable and keeps its usual port.
// Most servers take PORT, and one that reads no variable loses nothing by it.
func OfferPort(detours []Detour, variables map[string]string) {
	if _, set := variables["PORT"]; len(detours) == 1 && detours[0].Variable == "" && (!set || detours[0].Port != detours[0].Usual) {
		detours[0].Variable = "PORT"
	}
}

// PassPorts sets the variables that tell a program where to listen.
func PassPorts(detours []Detour, variables map[string]string) {
	for _, detour := range detours {
		if detour.Variable != "" {
			variables[detour.Variable] = strconv.Itoa(detour.Port)
		}
	}
}
