package cli

import (
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"k8s.io/apimachinery/pkg/util/validation"

	"tutti/internal/source/composefile"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
	"tutti/internal/target/kube/manifest"
)

// checkForCluster refuses the flags that a pod cannot honour.
func (f *runFlags) checkForCluster() error {
	switch {
	case len(f.ports) > 0 || f.servicePorts:
		return stack.Invalidf("a one-off pod cannot publish a port; leave out --publish and --service-ports, and reach it with `kubectl port-forward`")
	case f.aliases:
		return stack.Invalidf("on a cluster a service's names lead only to its replicas; leave out --use-aliases")
	case f.remove && f.detach:
		return stack.Invalidf("on a cluster no one is left to remove a detached pod; leave out --rm, and `tutti down` removes it")
	case f.name != "" && len(validation.IsDNS1123Subdomain(f.name)) > 0:
		return stack.Invalidf("--name %s cannot be a pod's; use lower-case letters, digits and hyphens", f.name)
	}
	return nil
}

// prepareOutputOfPod allows for a one-off whose output comes through its node's log, and which only tutti can remove.
func (a *app) prepareOutputOfPod() {
	// A reader that leaves must not end tutti before it has removed the pod.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	out, outErr := os.Stdout.Stat()
	errs, errsErr := os.Stderr.Stat()
	if outErr == nil && errsErr == nil && out.Mode().IsRegular() && !os.SameFile(out, errs) {
		a.console.warn("this output is the pod's log, which has standard error too and may lose bytes; for data, use `tutti exec -T`")
	}
}

// overrideReferences makes the variables of the command line win over supplied ones, which a translation resolves.
func overrideReferences(service *stack.Service, given map[string]*string) {
	references := map[string]stack.Template{}
	maps.Copy(references, service.Tutti.Environment)
	for name, value := range given {
		references[name] = stack.Template{{Text: stack.Value(value)}}
	}
	service.Tutti.Environment = references
}

// withOneOff returns the stack with a one-off in its service's place, or what a cluster refuses of that.
func withOneOff(p *intent.Project, service *stack.Service) (*stack.Stack, error) {
	changed := p.Stack.Narrowed([]string{service.Name})
	changed.Services[service.Name], changed.Away = service, new(*p.Stack.Away)
	mounted := slices.DeleteFunc(manifest.Sources(changed), func(path string) bool {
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
	var refusals []string
	for _, notice := range translated.Notices {
		if notice.Fatal {
			refusals = append(refusals, p.Describe(notice))
		}
	}
	if len(refusals) > 0 {
		return nil, stack.Invalidf("%s", strings.Join(refusals, "\n"))
	}
	return changed, nil
}
