package composefile

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
	"tutti/internal/text"
)

const extensionKey = "x-tutti"

// writtenExtension is a service's x-tutti once the schema has passed it and its host command is spelled out.
type writtenExtension struct {
	Process      writtenProcess            `json:"process"`
	Endpoints    map[string]stack.Endpoint `json:"endpoints"`
	Ready        *stack.Ready              `json:"ready"`
	ReadyTimeout string                    `json:"ready_timeout"`
	Eager        *bool                     `json:"eager"`
	Job          stack.JobMode             `json:"job"`
	Heal         bool                      `json:"heal"`
}

// writtenProcess is a host command, or false.
type writtenProcess struct{ command *stack.HostCommand }

func (p *writtenProcess) UnmarshalJSON(data []byte) error {
	if string(data) == "false" {
		return nil
	}
	return json.Unmarshal(data, &p.command)
}

// readExtension checks what the schema cannot, and fills in the defaults.
func (l *Loaded) readExtension(service *types.ServiceConfig) (stack.Extension, error) {
	at := servicePath(service.Name, extensionKey)
	var written writtenExtension
	err := l.origins.decode(at, service.Extensions[extensionKey], &written)
	if err != nil {
		return stack.Extension{}, err
	}
	x := stack.Extension{
		Process:   written.Process.command,
		Endpoints: written.Endpoints,
		Ready:     written.Ready,
		Lazy:      written.Eager != nil && !*written.Eager,
		Job:       written.Job,
		Heal:      written.Heal,
	}
	if x.Process != nil && (len(x.Process.Command) == 0 || x.Process.Command[0] == "") {
		err := l.origins.errorf(at.to("process"), "there is nothing to run; set `command` here or on the service")
		return x, l.origins.wanting(err, servicePath(service.Name, "command"), servicePath(service.Name, "entrypoint"))
	}
	if x.ReadyTimeout, err = l.readTimeout(at.to("ready_timeout"), written.ReadyTimeout); err != nil {
		return x, err
	}
	if err := l.settleEndpoints(&x, at.to("endpoints")); err != nil {
		return x, err
	}
	if x.Environment, err = l.readTemplates(service, x.Endpoints); err != nil {
		return x, err
	}
	if x.Ready != nil {
		return x, l.settleReady(&x, service, at.to("ready"))
	}
	return x, nil
}

// readTimeout returns 0 where none is written.
func (l *Loaded) readTimeout(at path, written string) (time.Duration, error) {
	timeout, _ := time.ParseDuration(written) // what is no duration gives 0
	if written != "" && timeout <= 0 {
		return 0, l.origins.errorf(at, "must be a duration above zero; write it as in 90s")
	}
	return timeout, nil
}

func (l *Loaded) settleEndpoints(x *stack.Extension, at path) error {
	variables := map[string]string{}
	for name, endpoint := range sorted(x.Endpoints) {
		switch placed := endpoint.Port != 0 || endpoint.PortEnv != ""; {
		case !placed && x.Process != nil:
			return l.origins.errorf(at.to(name), "where does it listen? Set port, or port_env to be handed a free one")
		case !placed && endpoint.Publish == 0:
			return l.origins.errorf(at.to(name), "where does it listen? Set port, port_env or publish")
		case endpoint.PortEnv != "" && variables[endpoint.PortEnv] != "":
			return l.origins.errorf(at.to(name, "port_env"), "%s already carries the port of %q; use another variable", endpoint.PortEnv, variables[endpoint.PortEnv])
		}
		variables[endpoint.PortEnv] = name
		if name == string(stack.HTTP) {
			endpoint.Protocol = cmp.Or(endpoint.Protocol, stack.HTTP)
		}
		endpoint.Protocol = cmp.Or(endpoint.Protocol, stack.TCP)
		x.Endpoints[name] = endpoint
	}
	return nil
}

func (l *Loaded) settleReady(x *stack.Extension, service *types.ServiceConfig, at path) error {
	ready, endpoints := x.Ready, sortedKeys(x.Endpoints)
	set := slices.DeleteFunc([]bool{ready.HTTP != "", ready.TCP, ready.Log != ""}, func(set bool) bool { return !set })
	declared := []path{servicePath(service.Name, extensionKey, "endpoints"), servicePath(service.Name, "ports"), servicePath(service.Name, "expose")}
	switch ports := declaredTCPPorts(service); {
	case len(set) != 1:
		return l.origins.errorf(at, "needs exactly one of `http: PATH`, `tcp: true` and `log: REGEX`")
	case ready.Log != "" && ready.Endpoint != "":
		return l.origins.errorf(at.to("endpoint"), "a log check asks no endpoint; remove it")
	case ready.Log != "":
		var bad *syntax.Error
		if _, err := regexp.Compile(ready.Log); errors.As(err, &bad) {
			return l.origins.errorf(at.to("log"), "not a regular expression: %s; put \\ before a sign that is meant as it is", bad.Code)
		}
	case ready.Endpoint != "":
		if !slices.Contains(endpoints, ready.Endpoint) {
			hint := text.SuggestOr(ready.Endpoint, endpoints, "declare it under x-tutti.endpoints")
			return l.origins.wanting(l.origins.errorf(at.to("endpoint"), "no endpoint is named %q%s", ready.Endpoint, hint), declared[0].to(ready.Endpoint))
		}
	case len(endpoints) == 1:
		ready.Endpoint = endpoints[0]
	case len(endpoints) > 1:
		return l.origins.errorf(at, "which endpoint should it ask? Set `endpoint` to one of %s", text.List(endpoints))
	case x.Process == nil && len(ports) == 1:
		ready.Port = ports[0]
	default:
		return l.origins.wanting(l.origins.errorf(at, "which port should it ask? Declare one under x-tutti.endpoints, as in {http: {port: 8080}}"), declared...)
	}
	return nil
}

// declaredTCPPorts lists the distinct container ports of `ports` and `expose`. A range counts by its two ends.
func declaredTCPPorts(service *types.ServiceConfig) []int {
	var ports []int
	for _, port := range service.Ports {
		if port.Protocol == "" || port.Protocol == "tcp" {
			ports = append(ports, int(port.Target))
		}
	}
	for _, exposed := range service.Expose {
		for end := range strings.SplitSeq(strings.TrimSuffix(exposed, "/tcp"), "-") {
			if port, err := strconv.Atoi(end); err == nil && !strings.Contains(strings.TrimSuffix(exposed, "/tcp"), "/") {
				ports = append(ports, port)
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
