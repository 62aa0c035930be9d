package local

import (
	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
	"tutti/internal/target/local/process"
)

// Review implements target.Target.
func (t *Target) Review(wanted *stack.Stack) []stack.Notice {
	var notices []stack.Notice
	for _, name := range wanted.Names() {
		service := wanted.Services[name]
		r := driver.Review{Service: service}
		switch {
		case service.IsChart():
			r.Refuse("provider.type", "a chart needs a cluster; pass --target kubernetes, or give the service a profile that is off on this machine")
		case service.Kind() == stack.Resource:
		case len(service.Compose.Models) > 0:
			r.Refuse("models", "models are not supported; give the service its model's address in `environment`")
		case service.Kind() == stack.Process:
			r.Notices = process.Review(service)
		default:
			if r.Notices = t.docker().Review(wanted.Project, service); len(service.Sites) > 0 && !t.docker().Local() {
				r.Refuse("", "the gateway runs on this machine, so it cannot expose a container of a remote engine; use a target of type ssh")
			} else if service.NamesAsked && !t.docker().Local() {
				r.Notices = append(r.Notices, stack.Notice{Service: name, Message: "a container of a remote engine gets no name under localhost"})
			}
		}
		for _, host := range service.Hosts() {
			if other := wanted.Services[host]; other != nil && other.Kind() == stack.Process {
				r.Refuse("", "it shares a namespace or volumes with "+host+", which is a host process and has none")
			}
		}
		notices = append(notices, r.Notices...)
	}
	return notices
}
