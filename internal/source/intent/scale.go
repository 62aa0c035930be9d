package intent

import (
	"context"
	"maps"
	"slices"

	"tutti/internal/core"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
)

// scaleByUp turns a `scale` into an `up` where the new replicas need what only that brings: their service's first
// definition, or a dependency that is not there. It returns nil for any other.
func (c *Caller) scaleByUp(ctx context.Context, at Place, request core.Request) (*Wanted, error) {
	if at.File == nil {
		return nil, nil
	}
	status, err := c.Daemon.Status(ctx, at.Ref, core.Selection{}, false)
	if err != nil || len(status.Services) > 0 && !at.isFolder(status.Dir) {
		return nil, err
	}
	present := map[string]core.ServiceStatus{}
	for _, service := range status.Services {
		present[service.Name] = service
	}
	named := slices.Sorted(maps.Keys(request.Replicas))
	absent := func(name string) bool { return present[name].Name == "" }
	growing := slices.DeleteFunc(slices.Clone(named), func(name string) bool { return request.Replicas[name] <= len(present[name].Instances) })
	var lacking []string
	if len(growing) > 0 && !request.NoDeps {
		// A file that cannot be read does not keep a service that is there from being scaled.
		if loaded, err := composefile.Load(ctx, c.File(), composefile.Selection{Services: growing, Cached: true}); err == nil {
			lacking = slices.DeleteFunc(loaded.List("services"), func(name string) bool {
				return slices.Contains(named, name) || !absent(name) && present[name].State != stack.Stopped
			})
		}
	}
	if len(lacking) == 0 && !slices.ContainsFunc(named, absent) {
		return nil, nil
	}
	request.Plan.NoRecreate = true
	options := UpOptions{Services: slices.Concat(named, lacking), Request: request, NoDeps: request.NoDeps || len(present) > 0, Scale: request.Replicas}
	options.Request.Replicas = nil
	return c.Up(ctx, options)
}
