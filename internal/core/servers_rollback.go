package core

import (
	"tutti/internal/resource"
	"tutti/internal/stack"
)

// restoreServers changes a revision's servers, in place, so that a rollback leaves them the data that they have now.
func (c *controller) restoreServers(specs map[string]*stack.Service) {
	for name, spec := range specs {
		present, app := c.record(name).Spec, c.header().App
		if present == nil {
			continue
		}
		server, now := c.asServer(spec, app), c.asServer(present, app)
		if stack.Value(spec.Provider).Shared && stack.Value(present.Provider).Unshared {
			specs[name] = present.WithSupplied(nil)
		} else if server != nil && now != nil && server.Provider.Type == now.Provider.Type && (spec.Provider != nil || present.Provider != nil || app != nil) {
			specs[name] = c.restoreServer(*spec, present, server)
		}
	}
}

func (c *controller) restoreServer(spec stack.Service, present, server *stack.Service) *stack.Service {
	kind := server.Provider.Type
	// Redis 8 declares no volume, so a plain one had its keys in a container that is gone.
	if kind == resource.Redis && spec.SourceAt(resource.DataFolder(kind)) == "" && resource.UsesOwnVolume(present, kind) && spec.Rendering == nil &&
		!c.hasAnonymousVolume(spec.Name, resource.DataFolder(kind)) {
		resource.MountOwnVolume(c.header().Name, &spec, kind)
	}
	resource.FollowMovedData(&spec, present)
	// An earlier release wrote beside the volume, or left the version to a cluster's nodes. Such a server stays as it is.
	if spec.Provider != nil && present.Provider != nil && resource.MissesVolume(&spec) && !resource.MissesVolume(present) ||
		c.can.Workloads && resource.Floats(spec.Image) && !resource.Floats(present.Image) && (spec.Provider == nil) == (present.Provider == nil) {
		return present.WithSupplied(nil)
	}
	return &spec
}
