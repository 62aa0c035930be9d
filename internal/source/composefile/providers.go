package composefile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"tutti/internal/resource"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// writtenProvider is an entry of x-tutti.providers once the schema has passed it.
type writtenProvider struct {
	// Command is text or a list.
	Command any             `json:"command"`
	Image   string          `json:"image"`
	Timeout string          `json:"timeout"`
	Options json.RawMessage `json:"options"`
	Result  json.RawMessage `json:"result"`
	// Process is the form that this machine runs in place of the image.
	Process *struct {
		Command any `json:"command"`
	} `json:"process"`
}

func (w writtenProvider) inContainer() bool { return w.Image != "" && w.Process == nil }

// providerOptions returns a resource's as they are written, where compose-go makes a list of text of each.
func (l *Loaded) providerOptions(service string) tree {
	return treeAt(l.model, "services", service, "provider", "options")
}

// readProvider looks a resource's type up, and checks its options. A plugin's program is found later, since
// only a command that runs it needs it.
func (l *Loaded) readProvider(service *types.ServiceConfig) (*stack.Provider, error) {
	if service.Provider == nil {
		return nil, nil
	}
	kind, options := service.Provider.Type, clone(l.providerOptions(service.Name))
	provider, schema := &stack.Provider{Type: kind, Kind: stack.Plugin}, ""
	if written, declared := l.top.Providers[kind]; declared {
		if err := l.declare(provider, written); err != nil {
			return nil, err
		}
		schema = string(written.Options)
	} else if slices.Contains(resource.BuiltIns(), kind) {
		provider.Kind, schema = stack.BuiltIn, resource.BuiltInOptions(kind)
	} else if kind == resource.Helm {
		provider.Kind, schema = stack.Chart, resource.ChartSchema
	}
	if _, isMapping := options[valuesKey].(tree); isMapping && provider.Kind != stack.Chart {
		return nil, l.origins.errorf(servicePath(service.Name, "provider", "options", valuesKey), "only a chart's may be a mapping; write text, a number, a boolean or a list")
	}
	if schema != "" {
		compiled, err := resource.CompileSchema(schema)
		if err != nil {
			return nil, l.origins.errorf(path{extensionKey, "providers", kind, "options"}, "not a valid JSON Schema: %v", err)
		}
		if err := l.checkOptions(service.Name, compiled, options); err != nil {
			return nil, err
		}
	}
	if provider.Kind == stack.BuiltIn {
		image, _ := options["image"].(string)
		provider.Image, provider.Shared = cmp.Or(image, service.Image, resource.DefaultImage(kind)), options["shared"] == true
		if kind == resource.Redis { // whose users could all flush, read and hear each other
			provider.Shared, provider.Unshared = false, provider.Shared
		}
		if kind == resource.Bucket {
			return provider, l.placeBucket(service.Name, provider, options, l.target)
		}
	} else if len(options) > 0 {
		encoded, err := json.Marshal(options)
		if err != nil {
			return nil, l.origins.errorf(servicePath(service.Name, "provider", "options"), "%v", errShape)
		}
		provider.Options = string(encoded)
	}
	return provider, nil
}

func (l *Loaded) declare(provider *stack.Provider, written writtenProvider) (err error) {
	at := path{extensionKey, "providers", provider.Type}
	provider.Kind, provider.Image, provider.Result = stack.Declared, written.Image, string(written.Result)
	command := written.Command
	if written.Process != nil {
		provider.Image, command = "", written.Process.Command
	}
	for _, word := range hostCommand(command) {
		provider.Command = append(provider.Command, fmt.Sprint(word))
	}
	if provider.Image == "" && (len(provider.Command) == 0 || provider.Command[0] == "") {
		if written.Process != nil {
			return l.origins.errorf(at.to("process"), "there is nothing to run; set its command")
		}
		return l.origins.errorf(at, "there is nothing to run; set command or image")
	}
	if provider.Timeout, err = l.readTimeout(at.to("timeout"), written.Timeout); err != nil {
		return err
	}
	if provider.Result != "" {
		if _, err := resource.CompileSchema(provider.Result); err != nil {
			return l.origins.errorf(at.to("result"), "not a valid JSON Schema: %v", err)
		}
	}
	return nil
}

// checkOptions first gives each option the type that its schema asks for, since a variable only ever gives text.
func (l *Loaded) checkOptions(service string, schema *jsonschema.Schema, options tree) error {
	for key, property := range schema.Properties {
		// Compose's `config` prints every option as a list.
		if list, _ := options[key].([]any); len(list) == 1 && property.Types != nil && !slices.Contains(property.Types.ToStrings(), "array") {
			options[key] = list[0]
		}
		written, isText := options[key].(string)
		var cast any
		if !isText || property.Types == nil || slices.Contains(property.Types.ToStrings(), "string") || json.Unmarshal([]byte(written), &cast) != nil {
			continue
		}
		if _, isNumber := cast.(float64); isNumber {
			cast = json.Number(written)
		}
		options[key] = cast
	}
	// The schema is set where the options are in the file, so that an error gets its line.
	at := servicePath(service, "provider", "options")
	for _, key := range slices.Backward(at) {
		schema = &jsonschema.Schema{DraftVersion: schema.DraftVersion, Properties: map[string]*jsonschema.Schema{keyOf(key): schema}}
	}
	return l.origins.validate(schema, nest(at, options))
}

func providerProblem(s *stack.Service) (path, string) {
	switch {
	case s.Provider == nil:
	case s.Tutti.Process != nil:
		return servicePath(s.Name, extensionKey, "process"), "cannot go with provider; to run a provider on the host, give it a command under x-tutti.providers"
	case s.Replicas() != 1:
		return servicePath(s.Name), "a resource has no replicas; remove scale and deploy.replicas"
	case s.IsJob():
		return servicePath(s.Name, extensionKey, "job"), "a resource is no job; remove this"
	case s.Provider.OwnServer() && s.Compose.Build != nil:
		return servicePath(s.Name, "build"), "a built-in resource is not built; name its image in provider.options.image"
	case s.Provider.OwnServer() && s.Rollout(false).StartFirst:
		return servicePath(s.Name, "deploy", "update_config", "order"), "two servers cannot share their data; remove start-first"
	}
	return nil, ""
}

// resourceKeys are the ones that mean something on a resource that has no container of its own.
var resourceKeys = []string{"name", "provider", "depends_on", "profiles", "environment", "env_file", "extends", "attach"}

// resource completes the spec of a service with a provider.
func (b *builder) resource(s *stack.Service) error {
	provider := s.Provider
	if provider.OwnServer() {
		if provider.Unshared {
			b.notices = append(b.notices, stack.Notice{Service: s.Name, Message: "`shared` has no effect on Redis, which cannot keep stacks apart; it gets a server of its own"})
		}
		b.joinNetworks(s, b.consumersOf(s.Name))
		if err := resource.Serve(b.identity.Name, s); err != nil {
			return b.origins.errorf(servicePath(s.Name), "%v", err)
		}
		return nil
	}
	if provider.Kind == stack.Plugin {
		env := types.Mapping(b.Env).Values()
		if b.options.sandbox != nil {
			env = b.options.sandbox.Programs
		}
		program, found := resource.FindPlugin(provider.Type, env, b.identity.Dir)
		if !found {
			known := slices.Concat(resource.BuiltIns(), []string{resource.Helm}, sortedKeys(b.top.Providers))
			err := b.origins.errorf(servicePath(s.Name, "provider", "type"), "%q is not built in, not under x-tutti.providers, and no program on the PATH%s", provider.Type, text.Suggest(provider.Type, known))
			return b.origins.wanting(err, path{extensionKey, "providers", provider.Type})
		}
		s.Provider = new(*provider)
		s.Provider.Command = []string{program}
	}

	inContainer, hasImage := provider.Kind == stack.Declared && provider.Image != "", b.top.Providers[provider.Type].Image != ""
	unused := slices.DeleteFunc(stack.SetFields(s.Compose), func(key string) bool {
		return slices.Contains(resourceKeys, key) || hasImage && (key == "networks" || key == "volumes") || (provider.Shared || provider.Kind == stack.Cloud) && key == "image"
	})
	if len(s.Tutti.Endpoints) > 0 || s.Tutti.Ready != nil || s.Tutti.Heal {
		unused = append(unused, "x-tutti's endpoints, ready and heal")
	}
	if s.IsChart() && len(s.Compose.Environment)+len(s.Tutti.Environment) > 0 {
		unused, s.Compose.Environment, s.Tutti.Environment = append(unused, "environment"), nil, nil
	}
	if len(unused) > 0 {
		b.notices = append(b.notices, stack.Notice{Service: s.Name, Message: "it has no container of its own, so these do not apply: " + strings.Join(unused, ", ")})
	}
	whole := s.Compose
	s.Compose = types.ServiceConfig{Name: whole.Name, Provider: whole.Provider, Profiles: whole.Profiles}
	s.Compose.DependsOn, s.Compose.Environment = whole.DependsOn, whole.Environment
	s.Tutti, s.Files = stack.Extension{Environment: s.Tutti.Environment, ReadyTimeout: s.Tutti.ReadyTimeout}, nil
	if !inContainer {
		s.Volumes = nil
		return nil
	}
	s.Image, s.Compose.Networks, s.Compose.Volumes = provider.Image, whole.Networks, whole.Volumes
	b.joinNetworks(s, nil)
	return nil
}

// consumersOf lists the containers that depend on a resource, whatever is selected, so that it never has to be
// made anew for one of them.
func (b *builder) consumersOf(name string) (consumers []types.ServiceConfig) {
	for _, service := range sorted(b.project.Services) {
		if _, depends := service.DependsOn[name]; depends {
			if owner, shared := strings.CutPrefix(service.NetworkMode, types.ServicePrefix); shared {
				service = b.project.Services[owner]
			}
			if service.Provider != nil && len(service.Networks) == 0 && b.top.Providers[service.Provider.Type].inContainer() {
				service.Networks = map[string]*types.ServiceNetworkConfig{"default": nil}
			}
			consumers = append(consumers, service)
		}
	}
	return consumers
}

// joinNetworks puts a resource's container where its consumers are, unless the file says where. Compose gives a
// service with a provider no network.
func (b *builder) joinNetworks(s *stack.Service, consumers []types.ServiceConfig) {
	if len(s.Compose.Networks) == 0 && s.Compose.NetworkMode == "" {
		s.Compose.Networks = map[string]*types.ServiceNetworkConfig{}
		for _, consumer := range consumers {
			for key := range consumer.Networks {
				s.Compose.Networks[key] = nil
			}
		}
		if len(s.Compose.Networks) == 0 {
			s.Compose.Networks["default"] = nil
		}
	}
	s.Networks = map[string]types.NetworkConfig{}
	for key := range s.Compose.Networks {
		network := b.project.Networks[key]
		network.Name = cmp.Or(network.Name, b.identity.Name+"_"+key)
		s.Networks[key] = network
	}
}

// Resources returns the selected resources as far as they can be read, for a `down` that has to work regardless.
func (l *Loaded) Resources() map[string]*stack.Service {
	b, resources := builder{Loaded: l, digests: map[string]string{}, seccomp: map[string]string{}}, map[string]*stack.Service{}
	for _, name := range l.resourcesAmong(slices.Clone(l.selected)) {
		if s, err := b.service(name); err == nil {
			resources[name] = s
		}
	}
	return resources
}

// providerStandIn is renamed in the output, since the encoder refuses an extension with the name of a field.
const providerStandIn = "provider-as-written"

// keepOptionTypes prints the options of tutti's own providers as they were written, where compose-go would make a
// list of text of each.
func (l *Loaded) keepOptionTypes(service *types.ServiceConfig) {
	if provider := l.providers[service.Name]; provider != nil && provider.Kind != stack.Plugin && len(service.Provider.Options) > 0 {
		extensions := types.Extensions{providerStandIn: tree{"type": provider.Type, "options": l.providerOptions(service.Name)}}
		maps.Copy(extensions, service.Extensions)
		service.Provider, service.Extensions = nil, extensions
	}
}
