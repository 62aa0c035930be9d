package wire

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tutti/internal/resource"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// Source is what a name stands for at one moment. The zero value is something that is not there yet.
type Source struct {
	Spec *stack.Service
	// Elsewhere is set for what runs in another stack.
	Elsewhere bool
	// Addresses holds the ones on this machine that are settled.
	Addresses map[string]stack.Address
	// Account is a built-in resource's, and Result another provider's. Each is nil until it is known.
	Account *resource.Account
	Result  *resource.Result
	// Last is the result that is about to be replaced.
	Last *resource.Result
}

// endpoints are the service's, or those of the server that it shares.
func (s Source) endpoints() map[string]stack.Endpoint {
	if stack.Value(s.Spec.Provider).Shared {
		return resource.Endpoints(s.Spec.Provider.Type)
	}
	return s.Spec.Tutti.Endpoints
}

// World is all that a stack's references depend on.
type World struct {
	// Specs holds the stack's services, and Source looks up one of those or an alias of a consumer.
	Specs  map[string]*stack.Service
	Source func(consumer *stack.Service, name string) Source
	// Host says how containers reach this machine. It is asked only where one has to.
	Host func() (target.HostRoute, error)
	// Tunnels is set where what is asked for a program on this machine is for one on another.
	Tunnels *Tunnels
}

// owner returns the service whose network another lives in.
func (w World) owner(service *stack.Service) *stack.Service {
	for range len(w.Specs) {
		next := w.Specs[service.NetworkOwner()]
		if next == nil || next.Name == service.Name {
			break
		}
		service = next
	}
	return service
}

// outside reports whether a source is on none of the stack's container networks.
func (w World) outside(source Source) bool { return source.Elsewhere || w.owner(source.Spec).OnHost() }

// Supply returns a service's supplied values, with stack.Later for those that are not known yet. With onHost,
// they are for a program on this machine whatever the service is.
func (w World) Supply(consumer *stack.Service, onHost bool) (map[string]string, error) {
	r := resolver{World: w, consumer: consumer, onHost: onHost || w.owner(consumer).OnHost()}
	values := map[string]string{}
	for _, name := range consumer.Dependencies() {
		if err := r.addOutputs(values, name, consumer.Compose.DependsOn[name].Required); err != nil {
			return nil, stack.Invalidf("services.%s.depends_on.%s: %v", consumer.Name, name, err)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(consumer.Tutti.Environment)) {
		if Withheld(consumer.Tutti.Environment[key], func(name string) *stack.Service { return w.Source(consumer, name).Spec }) {
			continue
		}
		var err error
		if values[key], err = r.render(consumer.Tutti.Environment[key]); err != nil {
			if _, unreachable := errors.AsType[*stack.UnreachableError](err); unreachable {
				return nil, err
			}
			return nil, stack.Invalidf("services.%s.x-tutti.environment.%s: %v", consumer.Name, key, err)
		}
	}
	if consumer.Provider.OwnServer() {
		values[resource.PasswordVariable(consumer.Provider.Type)] = cmp.Or(stack.Value(w.Source(consumer, consumer.Name).Account).Password, stack.Later)
	}
	if len(values) == 0 {
		return nil, nil
	}
	return values, nil
}

// SupplyOutputs is Supply for a service on a cluster, whose objects hold all but what declared providers report.
func (w World) SupplyOutputs(consumer *stack.Service) (map[string]string, error) {
	outputs := stack.Value(consumer.Rendering).Outputs
	if outputs == nil {
		return nil, nil
	}
	narrowed := *consumer
	narrowed.Provider, narrowed.Tutti.Environment, narrowed.Compose.DependsOn = nil, outputs.References, maps.Clone(consumer.Compose.DependsOn)
	for name := range narrowed.Compose.DependsOn {
		if !stack.Value(w.Specs[name]).Provider.Reports() {
			delete(narrowed.Compose.DependsOn, name)
		}
	}
	return w.Supply(&narrowed, false)
}

// Outputs returns the variables that a host process gets by depending on a resource.
func (w World) Outputs(service *stack.Service) (map[string]string, error) {
	values := map[string]string{}
	return values, resolver{World: w, consumer: &stack.Service{}, onHost: true}.addOutputs(values, service.Name, true)
}

type resolver struct {
	World
	consumer *stack.Service
	onHost   bool
}

var notInVariable = regexp.MustCompile(`[^A-Z0-9_]`)

func toCome(last map[string]string) map[string]string {
	values := map[string]string{}
	for key := range last {
		values[key] = stack.Later
	}
	return values
}

func variableName(service, output string) string {
	if output == "*" {
		return variableName(service, "") + output
	}
	return notInVariable.ReplaceAllString(strings.ToUpper(service+"_"+output), "_")
}

// addOutputs adds what comes with a dependency, if that is a resource.
func (r resolver) addOutputs(values map[string]string, name string, required bool) error {
	if spec := r.Specs[name]; spec == nil || spec.Provider == nil {
		return nil
	}
	source := r.Source(r.consumer, name)
	outputs, err := r.outputs(name, source)
	raw := stack.Value(source.Result).Raw
	if outputs == nil && required {
		// The next result most likely has the outputs of the last.
		last := stack.Value(source.Last)
		outputs, raw = toCome(last.Outputs), toCome(last.Raw)
		if len(outputs) == 0 {
			outputs["*"] = stack.Later
		}
	}
	// As in Compose, a plugin's variables are named just so, and override the file's.
	if source.Spec.Provider.Kind == stack.Plugin {
		for key, value := range outputs {
			values[strings.ToUpper(name)+"_"+key] = value
		}
		maps.Copy(values, raw)
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(outputs)) {
		if variable := variableName(name, key); r.consumer.Compose.Environment[variable] == nil {
			values[variable] = outputs[key]
		}
	}
	return err
}

// outputs returns nil while they are not known.
func (r resolver) outputs(name string, source Source) (map[string]string, error) {
	provider := source.Spec.Provider
	if provider.Kind != stack.BuiltIn {
		if source.Result == nil {
			return nil, nil
		}
		outputs := map[string]string{}
		maps.Copy(outputs, source.Result.Outputs)
		return outputs, nil
	}
	address, err := r.address(name, source, provider.Type)
	if err != nil || address.Port == 0 || source.Account == nil {
		return nil, err
	}
	return source.Account.Outputs(provider, address.Host, address.Port), nil
}

// address returns the zero value while it is not known.
func (r resolver) address(name string, source Source, endpoint string) (stack.Address, error) {
	declared, onMachine := source.endpoints()[endpoint], source.Addresses[endpoint]
	at := func(host string, port int) (stack.Address, error) {
		return stack.Address{URL: string(declared.Protocol) + "://" + net.JoinHostPort(host, strconv.Itoa(port)), Host: host, Port: port}, nil
	}
	if r.onHost && r.Tunnels != nil && onMachine.Port != 0 {
		return at("127.0.0.1", r.Tunnels.use(Tunnel{Service: name, Port: declared.ContainerPort(), Address: stack.Loopback(onMachine.Port)}))
	} else if r.onHost {
		return onMachine, nil
	}
	networks := r.owner(r.consumer).Compose.Networks
	if !r.outside(source) {
		owner := r.owner(source.Spec)
		if owner.Name == r.owner(r.consumer).Name && len(networks) == 0 {
			return at("127.0.0.1", declared.ContainerPort())
		}
		for key := range networks {
			if _, shared := owner.Compose.Networks[key]; shared {
				return at(owner.Name, declared.ContainerPort())
			}
		}
		return stack.Address{}, fmt.Errorf("%s shares no network with %s, so it could not reach it; put both on one", r.consumer.Name, name)
	}
	switch route, err := r.Host(); {
	case err != nil:
		return stack.Address{}, err
	case route.Refusal != "":
		return stack.Address{}, fmt.Errorf("%s is reached through this machine, but %s", name, route.Refusal)
	case route.Name != "":
		return at(route.Name, onMachine.Port)
	case len(networks) == 0:
		return stack.Address{}, fmt.Errorf("%s is on no network of the stack, so it could not reach %s; remove its network_mode", r.consumer.Name, name)
	}
	return at(name, declared.ContainerPort())
}

func (r resolver) render(template stack.Template) (string, error) {
	var out strings.Builder
	complete := true
	for _, part := range template {
		value, known, err := r.value(part)
		if err != nil {
			return "", err
		}
		out.WriteString(value)
		complete = complete && known
	}
	if !complete {
		return stack.Later, nil
	}
	return out.String(), nil
}

func (r resolver) value(part stack.Part) (value string, known bool, err error) {
	if part.Name == "" {
		return part.Text, true, nil
	}
	source := r.Source(r.consumer, part.Name)
	if source.Spec == nil {
		return "", false, nil
	}
	if source.Spec.Provider != nil {
		outputs, err := r.outputs(part.Name, source)
		if outputs == nil {
			return "", false, cmp.Or(err, Check(part, source.Spec))
		}
		maps.Copy(outputs, stack.Value(source.Result).Raw)
		return outputs[part.Path], true, checkOutput(part, slices.AppendSeq([]string{}, maps.Keys(outputs)))
	}
	endpoint, field, err := endpointOf(part, source.Spec)
	if err != nil {
		return "", false, err
	}
	address, err := r.address(part.Name, source, endpoint)
	return map[string]string{"url": address.URL, "host": address.Host, "port": strconv.Itoa(address.Port)}[field], address.Port != 0, err
}
