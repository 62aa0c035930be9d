package core

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"tutti/internal/stack"
	"tutti/internal/target"
)

// settleImages finds the ids of the mounted images. Wherever a new id has the same content as the one that a service
// runs, it puts that one back, so that the service's digest stays and nothing restarts.
func (c *controller) settleImages(ctx context.Context, wanted *stack.Stack, request Request) (notices []stack.Notice, _ error) {
	store := c.imageStore()
	if store == nil {
		return nil, nil
	}
	records := c.allRecords()
	specs, err := c.earlierSpecs(records, c.view.All())
	if err != nil {
		return nil, err
	}
	first := c.servingRevision(latest(c.allRevisions()).Number+1) == 0
	for _, name := range wanted.Names() {
		service, replicas := wanted.Services[name], c.view.Replicas(name)
		if service.Kind() != stack.Container {
			continue
		}
		var earlier []*stack.Service
		for _, instance := range replicas {
			if instance.Digest == "" {
				earlier = append(earlier, &stack.Service{Image: service.Image, ImageID: instance.ImageID})
			} else if spec := specs[instance.Digest]; spec != nil {
				earlier = append(earlier, spec)
			}
		}
		known := append(slices.Clip(earlier), cmp.Or(records[name].Spec, &stack.Service{}))
		if service.ImageID, err = earlierID(ctx, store, service.Image, service.ImageID, service.Compose.Platform, known); err != nil {
			return nil, err
		}
		// An older release noted no mounted images. To add them would restart its containers, so that waits for a reason to.
		if slices.Contains(request.Plan.Recreate, name) || !slices.ContainsFunc(earlier, func(old *stack.Service) bool {
			return old.MountedImages == nil && old.ImageID == service.ImageID && slices.Equal(old.ImageMounts(), service.ImageMounts())
		}) {
			if service.MountedImages, err = mountedImages(ctx, store, service, known); err != nil {
				return nil, err
			}
		}
		if first && len(replicas) > 0 && replicas[0].Digest == "" && replicas[0].ImageID != service.ImageID && !request.Plan.NoRecreate {
			if found, err := store.ImageID(ctx, replicas[0].ImageID); err == nil && found == "" {
				notices = append(notices, stack.Notice{Service: name, Message: "the engine no longer has the image that " + replicas[0].Name + " runs, so no rollback can bring that back"})
			}
		}
	}
	return notices, nil
}

// mountedImages returns nil for a service that mounts none.
func mountedImages(ctx context.Context, store target.ImageStore, service *stack.Service, known []*stack.Service) (map[string]string, error) {
	if len(service.ImageMounts()) == 0 {
		return nil, nil
	}
	ids := map[string]string{}
	for _, source := range service.ImageMounts() {
		id, err := store.ImageID(ctx, source)
		if err == nil {
			ids[source], err = earlierID(ctx, store, source, cmp.Or(id, stack.UnknownImage), "", known)
		}
		if err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// earlierID returns the id under which one of some specs has the same image by the same name, or else id.
func earlierID(ctx context.Context, store target.ImageStore, name, id, platform string, specs []*stack.Service) (string, error) {
	tried := map[string]bool{"": true}
	for _, spec := range specs {
		if old := spec.ImageIDs()[name]; id != stack.UnknownImage && !tried[old] {
			if same, err := store.SameImage(ctx, old, id, platform); same || err != nil {
				return old, err
			}
			tried[old] = true
		}
	}
	return id, nil
}

// imageNames lists the images of a spec that have been resolved.
func imageNames(spec *stack.Service) []string { return slices.Sorted(maps.Keys(spec.ImageIDs())) }
