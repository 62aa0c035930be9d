package local

import (
	"context"
	"maps"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
	"tutti/internal/text"
)

// compareForeign says how each container that another tool made, and that has not been adopted, differs from
// its service.
func (t *Target) compareForeign(ctx context.Context, wanted *stack.Stack) (map[string][]stack.Change, error) {
	differences := map[string][]stack.Change{}
	for _, instance := range t.view.All() {
		service := wanted.Services[instance.Service]
		if instance.Digest != "" || instance.OneOff || service == nil || service.Kind() != stack.Container || service.ImageID == "" {
			continue
		}
		var err error
		c := driver.Creation{Project: wanted.Project, Service: service, Index: instance.Index, Peers: t.view.Replicas}
		if differences[instance.ID], err = t.docker().Compare(ctx, instance, c); err != nil {
			return nil, err
		}
	}
	return differences, nil
}

// Describe implements target.Describer.
func (t *Target) Describe(ctx context.Context, project stack.Project) (*stack.Stack, []stack.Notice, error) {
	instances := slices.DeleteFunc(t.view.All(), func(i stack.Instance) bool { return i.Kind != stack.Container })
	services := map[string]string{}
	for _, instance := range instances {
		services[instance.ID] = instance.Service
	}
	described, err := DescribeStack(project, instances, func(first stack.Instance) (*stack.Service, error) {
		return t.docker().Describe(ctx, project, first, services)
	})
	if err != nil {
		return nil, nil, err
	}

	// What the definition misses is found by holding it against the containers again.
	differences, err := t.compareForeign(ctx, described)
	var notices []stack.Notice
	for _, instance := range instances {
		var fields []string
		for _, change := range differences[instance.ID] {
			fields = append(fields, change.Field)
		}
		if len(fields) > 0 {
			notices = append(notices, stack.Notice{Service: instance.Service, Message: "its definition does not capture these settings of " + instance.Name + ": " + text.List(fields)})
		}
	}
	return described, notices, err
}

// DescribeStack makes a stack of some instances, with each service as describe finds it in its first replica.
func DescribeStack(project stack.Project, instances []stack.Instance, describe func(first stack.Instance) (*stack.Service, error)) (*stack.Stack, error) {
	described, replicas := &stack.Stack{Project: project, Services: map[string]*stack.Service{}}, stack.Replicas(instances)
	for name, group := range replicas {
		service, err := describe(group[0])
		if err != nil {
			return nil, err
		}
		maps.DeleteFunc(service.Compose.DependsOn, func(dependency string, _ types.ServiceDependency) bool { return replicas[dependency] == nil })
		if described.Services[name] = service; len(group) > 1 {
			described.Services[name] = service.WithReplicas(len(group))
		}
	}
	described.MarkAwaitedJobs()
	return described, nil
}
