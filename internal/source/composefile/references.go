package composefile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
	"tutti/internal/wire"
)

// writtenStack is the top-level x-tutti once the schema has passed it.
type writtenStack struct {
	Names     *bool                      `json:"names"`
	Uses      map[string]writtenUse      `json:"uses"`
	Requires  []writtenRequirement       `json:"requires"`
	Providers map[string]writtenProvider `json:"providers"`
}

type writtenUse struct {
	Stack   string                  `json:"stack"`
	Service string                  `json:"service"`
	Path    string                  `json:"path"`
	Wait    bool                    `json:"wait"`
	App     string                  `json:"app"`
	Inputs  map[string]writtenInput `json:"inputs"`
}

// readWiring reads the top-level x-tutti, and adds the dependencies that references imply.
// It comes before the selection, which follows those.
func (l *Loaded) readWiring() error {
	if err := l.origins.decode(path{extensionKey}, l.model[extensionKey], &l.top); err != nil {
		return err
	}
	for alias, use := range sorted(l.top.Uses) {
		switch _, taken := l.project.Services[alias]; {
		case taken:
			return l.origins.errorf(usePath(alias), "a service has this name too; choose another alias")
		case use.Stack == "" && use.Path == "" && use.App == "":
			return l.origins.errorf(usePath(alias), "which stack is it? Set stack, path or both, or app")
		case use.Path != "" && use.App != "":
			return l.origins.errorf(usePath(alias).to("app"), "cannot go with path; keep one")
		case use.Inputs != nil && use.App == "":
			return l.origins.errorf(usePath(alias).to("inputs"), "only a catalog's app has inputs; set app")
		case use.Stack == l.identity.Name:
			return l.origins.errorf(usePath(alias).to("stack"), "that is this stack; refer to its services by their own names")
		}
	}
	l.names = append(sortedKeys(l.project.Services), sortedKeys(l.top.Uses)...)
	l.consumed, l.implied = map[string]bool{}, map[[2]string]bool{}
	for name, service := range l.project.Services {
		for _, value := range treeAt(service.Extensions[extensionKey], "environment") {
			template, _ := wire.Parse(fmt.Sprint(value), l.names) // an error is reported if the service is active
			for _, part := range template {
				l.consumed[part.Name] = true
				if _, declared := service.DependsOn[part.Name]; !declared && l.project.Services[part.Name].Provider != nil {
					if service.DependsOn == nil {
						service.DependsOn = types.DependsOnConfig{}
					}
					service.DependsOn[part.Name] = types.ServiceDependency{Condition: types.ServiceConditionStarted, Required: true}
					l.project.Services[name], l.implied[[2]string{name, part.Name}] = service, true
				}
			}
		}
	}
	return nil
}

func usePath(alias string) path { return path{extensionKey, "uses", alias} }

func templatePath(service, variable string) path {
	return servicePath(service, extensionKey, "environment", variable)
}

// referredTo lists where the first names of a template's references would be defined.
func referredTo(template string) (fields []path) {
	for _, reference := range strings.Split(template, "{{")[1:] {
		name, _, _ := strings.Cut(strings.TrimSpace(reference), ".")
		fields = append(fields, usePath(name), servicePath(name, "provider"))
	}
	return fields
}

func (l *Loaded) readTemplates(service *types.ServiceConfig, endpoints map[string]stack.Endpoint) (map[string]stack.Template, error) {
	var templates map[string]stack.Template
	for variable, value := range sorted(treeAt(service.Extensions[extensionKey], "environment")) {
		template, err := wire.Parse(fmt.Sprint(value), l.names)
		if err != nil {
			return nil, l.origins.wanting(l.origins.errorf(templatePath(service.Name, variable), "%v", err), referredTo(fmt.Sprint(value))...)
		}
		for i, part := range template {
			if strings.Contains(part.Path, sealMark) {
				return nil, l.origins.errorf(templatePath(service.Name, variable), "an input cannot be part of a reference; write the reference out")
			}
			template[i].Text = unseal(part.Text, nil)
		}
		for name, endpoint := range endpoints {
			if endpoint.PortEnv == variable {
				return nil, l.origins.errorf(templatePath(service.Name, variable), "it already carries the port of the endpoint %s; use another variable", name)
			}
		}
		if templates == nil {
			templates = map[string]stack.Template{}
		}
		templates[variable] = template
	}
	return templates, nil
}

// checkTemplates holds a service's references against what they name. find returns nil for what cannot be told here.
func (l *Loaded) checkTemplates(service string, find func(name string) (*stack.Service, error)) error {
	for variable, template := range sorted(l.extensions[service].Environment) {
		for _, part := range template {
			spec, err := find(part.Name)
			if err != nil {
				return err
			}
			if spec == nil {
				continue
			}
			if err := wire.Check(part, spec); err != nil {
				return l.origins.wanting(l.origins.errorf(templatePath(service, variable), "%v", err),
					servicePath(part.Name, extensionKey, "endpoints"), servicePath(part.Name, "provider"), path{extensionKey, "providers"})
			}
		}
	}
	return nil
}

// outline returns a service with its x-tutti and its provider, or nil. It may be of a profile that is off.
func (l *Loaded) outline(name string) (_ *stack.Service, err error) {
	service, defined := l.project.Services[name]
	if !defined {
		return nil, nil
	}
	s := &stack.Service{Name: name, Compose: service}
	if extension, read := l.extensions[name]; read {
		s.Tutti, s.Provider = extension, l.providers[name]
		return s, nil
	}
	if s.Tutti, err = l.readExtension(&s.Compose); err != nil {
		return nil, err
	}
	if s.Provider, err = l.readProvider(&s.Compose); err != nil {
		return nil, err
	}
	l.extensions[name], l.providers[name] = s.Tutti, s.Provider
	return s, nil
}

// addReferred adds the unselected services that the selected ones take values from.
func (b *builder) addReferred(result *stack.Stack) error {
	for _, name := range result.Names() {
		s := result.Services[name]
		for _, other := range slices.Concat(s.Referred(), b.resourcesAmong(s.Dependencies())) {
			if _, defined := b.project.Services[other]; !defined || result.Services[other] != nil || result.Referred[other] != nil {
				continue
			}
			spec, err := b.outline(other)
			if err != nil {
				return err
			}
			// Only where it will be reached matters, so none of its files need be there.
			whole := spec.Compose
			if spec.Provider != nil {
				spec, err = b.service(other)
			} else {
				spec.Compose = types.ServiceConfig{Name: other}
				spec.Compose.Networks, spec.Compose.NetworkMode = whole.Networks, whole.NetworkMode
			}
			if err != nil {
				return err
			}
			if result.Referred == nil {
				result.Referred = map[string]*stack.Service{}
			}
			result.Referred[other] = spec
		}
	}
	return nil
}

func (l *Loaded) resourcesAmong(names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return l.project.Services[name].Provider == nil })
}
