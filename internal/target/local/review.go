package local

import (
	"tutti/internal/stack"
	"tutti/internal/target/local/process"
)

// Review implements target.Target.
func (t *Target) Review(wanted *stack.Stack) []stack.Notice {
	var notices []stack.Notice
	for _, name := range wanted.Names() {
		service := wanted.Services[name]
		refuse := func(field, message string) {
			notices = append(notices, stack.Notice{Service: name, Field: field, Message: message, Fatal: true})
		}
		switch {
		case service.IsChart():
			refuse("provider.type", "a chart needs a cluster; pass --target kubernetes, or give the service a profile that is off on this machine")
		case service.Kind() == stack.Resource:
		case len(service.Compose.Models) > 0:
			refuse("models", "models are not supported; give the service its model's address in `environment`")
		case service.Kind() == stack.Process:
			notices = append(notices, process.Review(service)...)
		default:
			notices = append(notices, t.docker().Review(wanted.Project, service)...)
		}
		for _, host := range service.Hosts() {
			if other := wanted.Services[host]; other != nil && other.Kind() == stack.Process {
				refuse("", "it shares a namespace or volumes with "+host+", which is a host process and has none")
			}
		}
	}
	return notices
}
