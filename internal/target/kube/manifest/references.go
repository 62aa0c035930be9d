package manifest

import (
	"cmp"
	"encoding/hex"
	"maps"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/resource"
	"tutti/internal/stack"
	"tutti/internal/wire"
)

// PasswordKey is the key of the Secret that Service.PasswordSecret names.
const PasswordKey = "password"

// A password or a provider's output is not known here, so a mark stands in for it while references are resolved. The
// mark is made of letters and digits, which a URL leaves alone, and has the Secret's name and key in it.
const valueMark = "x7tuttivaluemark7x"

func markFor(at secretKey) string {
	return valueMark + hex.EncodeToString([]byte(at.secret+"/"+at.key)) + valueMark
}

// piece is literal text, or else a value in a Secret.
type piece struct {
	text string
	secretKey
}

func splitAtMarks(value string) []piece {
	var pieces []piece
	for i, part := range strings.Split(value, valueMark) {
		if at, err := hex.DecodeString(part); i%2 == 1 && err == nil {
			secret, key, _ := strings.Cut(string(at), "/")
			pieces = append(pieces, piece{secretKey: secretKey{secret, key}})
		} else if part != "" {
			pieces = append(pieces, piece{text: part})
		}
	}
	return pieces
}

// PasswordSecret names the Secret with the password of a built-in resource.
func PasswordSecret(resource *stack.Service) string {
	return withSuffix(resource.Name, resource.Provider.Type+"-password")
}

// reachableAs returns a service as every pod sees it: under a host name, on the one network that a cluster has.
func reachableAs(host string, spec *stack.Service) *stack.Service {
	reachable := *spec
	reachable.Name, reachable.Tutti.Process = host, nil
	reachable.Compose.NetworkMode, reachable.Compose.Networks = "", map[string]*types.ServiceNetworkConfig{"cluster": nil}
	return &reachable
}

// supplied resolves the service's references and the outputs of its resources, with marks for what is not known here.
func (s *service) supplied() map[string]string {
	consumer := reachableAs(s.spec.Name, s.spec)
	consumer.Tutti.Environment = maps.Clone(s.spec.Tutti.Environment)
	specs := map[string]*stack.Service{s.spec.Name: consumer}
	for _, name := range append(s.spec.Dependencies(), s.spec.Referred()...) {
		if spec := cmp.Or(s.Services[name], s.Referred[name]); spec != nil {
			if stack.Value(spec.Provider).Kind == stack.Plugin && s.Services[name] == nil {
				s.refuse("depends_on."+name, "the provider of %s is not supported on Kubernetes; pass its outputs in `environment`", name)
			}
			specs[name] = reachableAs(name, spec)
		}
	}
	for _, variable := range sortedKeys(consumer.Tutti.Environment) {
		if wire.Withheld(consumer.Tutti.Environment[variable], func(name string) *stack.Service { return specs[name] }) {
			delete(consumer.Tutti.Environment, variable)
		} else {
			consumer.Tutti.Environment[variable] = s.resolveAliases(variable)
		}
	}
	world := wire.World{Specs: specs, Source: func(_ *stack.Service, name string) wire.Source {
		source := wire.Source{Spec: specs[name]}
		switch spec := source.Spec; {
		case spec == nil:
		case spec.Provider.OwnServer():
			source.Account = new(resource.Owner(spec.Provider.Type, markFor(secretKey{PasswordSecret(spec), PasswordKey})))
		case spec.IsChart():
			source.Result = new(resource.ChartResult(name, s.result.Namespace))
		default: // its outputs come from a Secret of their own
			source.Result = &resource.Result{}
		}
		return source
	}}
	values, err := world.Supply(consumer, false)
	if err != nil {
		s.note(stack.Notice{Message: err.Error(), Fatal: true})
	}
	return values
}

// resolveAliases returns a variable's template with text in place of its references to other stacks and to outputs.
func (s *service) resolveAliases(variable string) stack.Template {
	var template stack.Template
	for _, part := range s.markOutputs(variable) {
		field := "x-tutti.environment." + variable
		if use, isAlias := s.spec.Uses[part.Name]; isAlias {
			part = stack.Part{Text: s.peerValue(field, part, use)}
		} else if other := cmp.Or(s.Services[part.Name], s.Referred[part.Name]); other != nil {
			s.checkReach(field, other)
		}
		template = append(template, part)
	}
	return template
}

func (s *service) checkReach(field string, other *stack.Service) {
	if s.Services[other.Name] == nil && !isServiceName(other.Name) {
		s.refuse(field, "DNS cannot carry the name %s; %s", other.Name, renameTo(other.Name))
	}
	if !s.segmented() || len(s.spec.Compose.Networks) == 0 || len(other.Compose.Networks) == 0 {
		return
	}
	for network := range s.spec.Compose.Networks {
		if _, shared := other.Compose.Networks[network]; shared {
			return
		}
	}
	s.refuse(field, "%s shares no network with %s, so it could not reach it; put both on one", s.spec.Name, other.Name)
}

func (s *service) peerNamespace(alias string) string {
	return cmp.Or(s.Peers[alias].Namespace, s.spec.Uses[alias].Stack)
}

func (s *service) peerValue(field string, part stack.Part, use stack.Use) string {
	namespace, spec := s.peerNamespace(part.Name), s.Peers[part.Name].Spec
	host := use.Service + "." + namespace + ".svc"
	switch {
	case !isLabel(namespace) || !isServiceName(use.Service):
		s.refuse(field, "DNS cannot carry the name %s; rename that service, or set a namespace in the other stack's file", host)
		return ""
	case part.Path == "host":
		return host
	case spec == nil:
		s.refuse(field, "%s needs a port, which only the other stack's file tells; set x-tutti.uses.%s.path, or write the port after {{%s.host}}", part, part.Name, part.Name)
		return ""
	case spec.Provider != nil:
		s.refuse(field, "%s is an output of another stack's resource, whose Secret a pod here cannot read; pass the value in `environment`", part)
		return ""
	}
	asker := reachableAs(s.spec.Name, &stack.Service{Tutti: stack.Extension{Environment: map[string]stack.Template{field: {part}}}})
	world := wire.World{Source: func(*stack.Service, string) wire.Source { return wire.Source{Spec: reachableAs(host, spec)} }}
	values, err := world.Supply(asker, false)
	if err != nil {
		s.refuse(field, "%v", cmp.Or(wire.Check(part, spec), err))
	}
	return values[field]
}
