package intent

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"tutti/internal/source/composefile"
	"tutti/internal/stack"
	"tutti/internal/target/kube/manifest"
)

// checkForCluster refuses the flags that a pod cannot honour.
func (o RunOptions) checkForCluster() error {
	switch {
	case len(o.Ports) > 0 || o.ServicePorts:
		return stack.Invalidf("a one-off pod cannot publish a port; leave out --publish and --service-ports, and reach it with `kubectl port-forward`")
	case o.Aliases:
		return stack.Invalidf("on a cluster a service's names lead only to its replicas; leave out --use-aliases")
	case o.Remove && o.Detach:
		return stack.Invalidf("on a cluster no one is left to remove a detached pod; leave out --rm, and `tutti down` removes it")
	case o.Name != "" && len(validation.IsDNS1123Subdomain(o.Name)) > 0:
		return stack.Invalidf("--name %s cannot be a pod's; use lower-case letters, digits and hyphens", o.Name)
	}
	return nil
}

// overrideReferences makes the variables that the user gives win over supplied ones, which a translation resolves.
func overrideReferences(service *stack.Service, given map[string]*string) {
	references := map[string]stack.Template{}
	maps.Copy(references, service.Tutti.Environment)
	for name, value := range given {
		references[name] = stack.Template{{Text: stack.Value(value)}}
	}
	service.Tutti.Environment = references
}

// withOneOff returns the stack with a one-off in its service's place, or what a cluster refuses of that.
func withOneOff(p *Project, service *stack.Service) (*stack.Stack, error) {
	changed := p.Stack.Narrowed([]string{service.Name})
	changed.Services[service.Name], changed.Away = service, new(*p.Stack.Away)
	mounted := slices.DeleteFunc(manifest.Sources(changed.Unpacked()), func(path string) bool {
		_, read := p.Stack.Away.Copies[path]
		return read
	})
	changed.Away.Copies = composefile.ReadCopies(mounted, manifest.MaxData)
	maps.Copy(changed.Away.Copies, p.Stack.Away.Copies)

	translated := manifest.Translate(manifest.Input{Deployable: changed.Unpacked(), Copies: changed.Away.Copies, Applied: true})
	for _, made := range translated.Services {
		if made.Name == service.Name { // which tells the daemon what outputs to supply
			service.Rendering = &stack.Rendering{Outputs: made.Outputs}
		}
	}
	return changed, p.refusal(translated.Notices)
}
