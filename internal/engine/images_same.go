package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"tutti/internal/stack"
	"tutti/internal/target"
)

// imageStore returns nil where the target holds no images.
func (r *runner) imageStore() target.ImageStore {
	if holder, ok := r.target.(target.ImageHolder); ok {
		return holder.ImageStore()
	}
	return nil
}

// settleImages finds the ids of the mounted images. Then, wherever a new id has the same content as the one that a
// service runs, it puts that one back, so that the service's digest stays and nothing restarts.
func (r *runner) settleImages(ctx context.Context, wanted *stack.Stack, request Request) error {
	store := r.imageStore()
	if store == nil {
		return nil
	}
	records := r.allRecords()
	running, err := r.earlierSpecs(records, r.view.All())
	if err != nil {
		return err
	}
	for name, service := range wanted.Services {
		if service.Kind() != stack.Container {
			continue
		}
		var earlier []*stack.Service
		for _, instance := range r.view.Replicas(name) {
			earlier = append(earlier, running[instance.Digest])
		}
		earlier = slices.DeleteFunc(append(earlier, records[name].Spec), func(s *stack.Service) bool { return s == nil })
		if service.ImageID, err = earlierID(ctx, store, service.Image, service.ImageID, service.Compose.Platform, earlier); err != nil {
			return err
		}
		if len(service.ImageMounts()) == 0 {
			continue
		}
		// An older release noted no mounted images. To add them would restart its containers, so that waits for a reason to.
		if !slices.Contains(request.Plan.Recreate, name) && slices.ContainsFunc(r.view.Replicas(name), func(i stack.Instance) bool {
			old := running[i.Digest]
			return old != nil && old.MountedImages == nil && old.ImageID == service.ImageID && slices.Equal(old.ImageMounts(), service.ImageMounts())
		}) {
			continue
		}
		service.MountedImages = map[string]string{}
		for _, source := range service.ImageMounts() {
			id, err := store.ImageID(ctx, source)
			if err == nil {
				service.MountedImages[source], err = earlierID(ctx, store, source, cmp.Or(id, unknownImage), "", earlier)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// earlierID returns the id under which one of some specs has the same image by the same name, or else id.
func earlierID(ctx context.Context, store target.ImageStore, name, id, platform string, specs []*stack.Service) (string, error) {
	tried := map[string]bool{"": true}
	for _, spec := range specs {
		if old := spec.ImageIDs()[name]; id != unknownImage && !tried[old] {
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
