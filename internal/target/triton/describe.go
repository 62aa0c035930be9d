package triton

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local"
	"tutti/internal/target/triton/cloudapi"
	"tutti/internal/text"
)

// Discover lists the Compose projects in a data centre.
func Discover(ctx context.Context, connection target.Connection) ([]target.Found, error) {
	cloud := cloudapi.New(*connection.Triton)
	defer cloud.Close()
	listing, err := cloud.Machines(ctx)
	fleets := map[string]*fleet{}
	for _, machine := range listing {
		if tags := tagsOf(machine); tags.Project != "" && !tags.OneOff {
			if fleets[tags.Project] == nil {
				fleets[tags.Project] = newFleet(tags.Project)
			}
			fleets[tags.Project].see(machine, tags)
		}
	}
	var found []target.Found
	for name, f := range fleets {
		project := target.Found{Name: name, Phases: map[stack.Phase]int{}}
		for _, m := range f.present() {
			if m.State != cloudapi.Failed { // which is only history
				project.Origin = m.tags.Origin
				project.Phases[instanceOf(m, run{}, m.Updated).Phase]++
			}
		}
		if len(project.Phases) > 0 {
			found = append(found, project)
		}
	}
	return found, err
}

// Describe implements target.Describer.
func (t *Target) Describe(ctx context.Context, project stack.Project) (*stack.Stack, []stack.Notice, error) {
	var bare []string
	described, err := local.DescribeStack(project, t.view.All(), func(first stack.Instance) (*stack.Service, error) {
		engine, inspection := t.machines.viaDocker(ctx, first.ID)
		if engine == nil {
			bare = append(bare, first.Service)
			return t.fromTags(first), nil
		}
		service, err := engine.Describe(ctx, project, inspection.Instance, nil)
		if err != nil {
			return nil, err
		}
		// These are its package's and its network's.
		service.Compose.MemLimit, service.Compose.CPUShares, service.Compose.DNS, service.Compose.DNSSearch = 0, 0, nil, nil
		return service, nil
	})
	if err != nil {
		return nil, nil, err
	}
	if slices.Sort(bare); len(bare) > 0 {
		return described, []stack.Notice{{Message: "CloudAPI does not tell the image's name, command, variables, ports or volumes of " + text.List(bare) +
			"; that is enough to stop, start and remove them, but not to make more. Import again with the Docker endpoint set up for the rest"}}, nil
	}
	return described, []stack.Notice{{Message: "Triton does not tell which shared volumes, links and networks a machine has, so the definition lacks them"}}, nil
}

// fromTags has the machine's image by its id, which no registry knows, so that no `up` can take it for the whole.
func (t *Target) fromTags(instance stack.Instance) *stack.Service {
	service := &stack.Service{Name: instance.Service, Image: t.machines.sight(instance.ID).Image}
	service.Compose.Name, service.Compose.Image, service.Compose.DependsOn = service.Name, service.Image, maps.Clone(instance.Origin.DependsOn)
	service.Compose.PullPolicy = types.PullPolicyNever
	for key, value := range instance.Labels {
		if !strings.HasPrefix(key, "com.docker.compose.") && !strings.HasPrefix(key, "tutti.") {
			service.Compose.Labels = service.Compose.Labels.Add(key, value)
		}
	}
	return service
}
