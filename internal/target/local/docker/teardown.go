package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/volume"
	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// belonging is a network, a volume or an image that a teardown removes.
type belonging struct {
	kind, name string
	remove     func() error
	// stays is why the engine would not remove it.
	stays string
}

func (b *belonging) String() string { return b.kind + " " + b.name }

func (b *belonging) staying(why string) stack.Notice {
	return stack.Notice{Message: "the " + b.String() + " stays: " + why}
}

func (d *Driver) ownResources(ctx context.Context) (networks client.NetworkListResult, volumes client.VolumeListResult, err error) {
	if d.onTriton() { // where a stack has no network of its own, and volumes cannot be filtered by label
		volumes, err = d.api().VolumeList(ctx, client.VolumeListOptions{})
		volumes.Items = slices.DeleteFunc(volumes.Items, func(v volume.Volume) bool { return v.Labels[labelProject] != d.project })
		return networks, volumes, err
	}
	networks, networksErr := d.api().NetworkList(ctx, client.NetworkListOptions{Filters: d.ownFilter()})
	volumes, err = d.api().VolumeList(ctx, client.VolumeListOptions{Filters: d.ownFilter()})
	return networks, volumes, cmp.Or(networksErr, err)
}

// sortOut lists what a teardown removes, and the volumes that it leaves. It goes by the project's label alone, so
// it never touches what is someone else's.
func (d *Driver) sortOut(ctx context.Context, options target.TeardownOptions) (going []*belonging, left target.Leftovers, err error) {
	networks, volumes, err := d.ownResources(ctx)
	if err != nil {
		return nil, left, d.unreachable(ctx, err)
	}
	for _, n := range networks.Items {
		if !slices.Contains(options.KeepNetworks, n.Name) {
			going = append(going, &belonging{kind: plan.Network, name: n.Name, remove: func() error { return d.RemoveNetwork(ctx, n.ID) }})
		}
	}
	for _, v := range volumes.Items {
		if !options.Drop.Takes(target.NamedVolume(v.Name)) {
			left.Volumes = append(left.Volumes, v.Name)
			continue
		}
		going = append(going, &belonging{kind: plan.Volume, name: v.Name, remove: func() error {
			_, err := d.api().VolumeRemove(ctx, v.Name, client.VolumeRemoveOptions{})
			return err
		}})
	}
	// The engine fails the removal of an image whose layers another removal is pruning.
	var oneImage sync.Mutex
	for _, image := range options.Images {
		going = append(going, &belonging{kind: plan.Image, name: image, remove: func() error {
			oneImage.Lock()
			defer oneImage.Unlock()
			_, err := d.api().ImageRemove(ctx, image, client.ImageRemoveOptions{PruneChildren: true})
			return err
		}})
	}
	slices.Sort(left.Volumes)
	slices.SortFunc(going, func(a, b *belonging) int { return strings.Compare(a.String(), b.String()) })
	return going, left, nil
}

const usedOutside = "a container outside this stack uses it"

// Teardown removes the project's networks, and the volumes and images that options name.
func (d *Driver) Teardown(ctx context.Context, options target.TeardownOptions) (target.Leftovers, error) {
	going, left, err := d.sortOut(ctx, options)
	if err != nil {
		return left, err
	}
	var group errgroup.Group
	for _, b := range going {
		group.Go(func() error {
			switch err := ignoreAbsent(b.remove()); {
			case err == nil:
				options.Progress(b.String())
			case cerrdefs.IsConflict(err), cerrdefs.IsPermissionDenied(err), hasEndpoints(err):
				b.stays = usedOutside
			case errors.Is(err, errMiscounted):
				b.stays = errMiscounted.Error()
			default:
				return fmt.Errorf("cannot remove the %s: %w", b, plain(err))
			}
			return nil
		})
	}
	err = group.Wait()
	for _, b := range going {
		if b.stays != "" {
			left.Notices = append(left.Notices, b.staying(b.stays))
		}
		if b.stays != "" && b.kind == plan.Volume {
			left.Held = append(left.Held, b.name)
		}
	}
	return left, err
}

// PlanTeardown says what Teardown would do once the project's containers are gone.
func (d *Driver) PlanTeardown(ctx context.Context, options target.TeardownOptions) (steps []plan.ResourceStep, _ target.Leftovers, _ error) {
	going, left, err := d.sortOut(ctx, options)
	if err != nil {
		return nil, left, err
	}
	var all client.ContainerListResult
	if !d.onTriton() { // whose listing does not say what a container holds
		all, err = d.api().ContainerList(ctx, client.ContainerListOptions{All: true})
	}
	if err != nil {
		return nil, left, d.unreachable(ctx, err)
	}
	outsiders := slices.DeleteFunc(all.Items, func(c container.Summary) bool { return c.Labels[labelProject] == d.project })
	for _, b := range going {
		step := plan.ResourceStep{Kind: b.kind, Name: b.name, Action: plan.Remove}
		var holds func(container.Summary) bool
		switch b.kind {
		case plan.Network:
			step.Reason, holds = "the stack goes down", func(c container.Summary) bool {
				// Podman keeps a network for a stopped container too.
				attachment := stack.Value(c.NetworkSettings).Networks[b.name]
				return attachment != nil && (attachment.EndpointID != "" || d.onPodman())
			}
		case plan.Volume:
			step, holds = plan.Deleting(plan.Volume, b.name, plan.DeletesData), func(c container.Summary) bool {
				return slices.ContainsFunc(c.Mounts, func(m container.MountPoint) bool { return m.Name == b.name })
			}
		case plan.Image:
			image, err := d.api().ImageInspect(ctx, b.name)
			if cerrdefs.IsNotFound(err) {
				continue
			} else if err != nil {
				return nil, left, d.unreachable(ctx, err)
			}
			// The engine refuses only to take the last name of an image that is in use.
			names := slices.DeleteFunc(image.RepoTags, func(tag string) bool { return strings.HasPrefix(tag, d.pinPrefix()) })
			step.Reason, holds = "it is removed on request", func(c container.Summary) bool { return c.ImageID == image.ID && len(names) <= 1 }
		}
		if slices.ContainsFunc(outsiders, holds) {
			if step.Action, step.Reason = plan.Keep, usedOutside; b.kind == plan.Volume {
				step.Held, left.Held, left.Notices = true, append(left.Held, b.name), append(left.Notices, b.staying(usedOutside))
			}
		}
		steps = append(steps, step)
	}
	for _, name := range left.Volumes {
		steps = append(steps, plan.ResourceStep{Kind: plan.Volume, Name: name, Action: plan.Keep, Reason: options.WhyKept()})
	}
	return steps, left, nil
}
