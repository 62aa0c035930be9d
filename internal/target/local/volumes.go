package local

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"tutti/internal/parallel"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// An anonymous volume is known only through the container that mounts it. An update that drops the mount, be it
// by a typo or another image, would lose it for the rollback. So each replica's are remembered, by their paths,
// until the replica is removed on purpose.

const volumesPrefix = "volumes/"

func volumesKey(service string, index int) string { return fmt.Sprintf("%s/%d", service, index) }

func serviceOfKey(key string) string { return path.Dir(key) }

// rememberVolumes adds the anonymous volumes of a replica's instances to those that it is known to have, and
// returns them all. An instance that runs has the last word.
func (t *Target) rememberVolumes(service string, index int, instances []stack.Instance, afresh bool) ([]stack.Mount, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	key, known := volumesKey(service, index), map[string]stack.Mount{}
	if !afresh {
		maps.Copy(known, t.volumes[key])
	}
	for _, live := range []bool{false, true} {
		for _, instance := range instances {
			for _, mount := range instance.Mounts {
				if mount.Anonymous && instance.Live() == live {
					known[mount.Target] = mount
				}
			}
		}
	}
	if !maps.Equal(known, t.volumes[key]) {
		if err := t.notes.Save(volumesPrefix+key, known); err != nil {
			return nil, err
		}
		t.volumes[key] = known
	}
	return slices.SortedFunc(maps.Values(known), func(a, b stack.Mount) int { return cmp.Compare(a.Target, b.Target) }), nil
}

// dropMounted deletes the selected anonymous volumes of instances that have been removed. Each goes by its name,
// since the engine's own choice of a container's volumes need not be the plan's.
func (t *Target) dropMounted(ctx context.Context, removal target.Removal) error {
	return parallel.Each(removal.Instances, func(instance stack.Instance) error {
		for _, mount := range instance.Mounts {
			if mount.Anonymous && removal.Drop.Takes(target.AnonymousVolume(mount.Source, instance.Service)) && t.docker() != nil {
				if err := t.docker().RemoveVolume(ctx, mount.Source); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// forgetVolumes ends the memory of replicas that have been removed. The volumes that their last instances did
// not mount are removed too if they are selected, and otherwise named.
func (t *Target) forgetVolumes(ctx context.Context, removal target.Removal) error {
	replicas := t.view.Replicas(removal.Service.Name)
	for _, instance := range removal.Instances {
		if instance.OneOff || slices.ContainsFunc(replicas, func(other stack.Instance) bool { return other.Index == instance.Index }) {
			continue
		}
		mounted := func(m stack.Mount) bool {
			return slices.ContainsFunc(removal.Instances, func(i stack.Instance) bool {
				return slices.ContainsFunc(i.Mounts, func(own stack.Mount) bool { return own.Source == m.Source })
			})
		}
		if err := t.markLasting(removal, instance); err != nil {
			return err
		}
		if err := t.releaseVolumes(ctx, volumesKey(instance.Service, instance.Index), mounted, removal.Drop, removal.Warn); err != nil {
			return err
		}
	}
	return nil
}

// markLasting notes which of a removed instance's volumes its service keeps.
func (t *Target) markLasting(removal target.Removal, instance stack.Instance) error {
	kept := slices.DeleteFunc(slices.Clone(instance.Mounts), func(m stack.Mount) bool {
		return !removal.Service.KeepsVolume(m) || removal.Drop.Takes(target.AnonymousVolume(m.Source, instance.Service))
	})
	for i := range kept {
		kept[i].Lasting = true
	}
	_, err := t.rememberVolumes(instance.Service, instance.Index, []stack.Instance{{Mounts: kept}}, false)
	return err
}

// lastingVolumes names those that a teardown keeps.
func (t *Target) lastingVolumes(drop target.Drop) (names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, known := range t.volumes {
		for _, mount := range known {
			if mount.Lasting && !drop.Takes(target.AnonymousVolume(mount.Source, serviceOfKey(key))) {
				names = append(names, stack.ShortID(mount.Source))
			}
		}
	}
	slices.Sort(names)
	return names
}

func (t *Target) releaseVolumes(ctx context.Context, key string, settled func(stack.Mount) bool, drop target.Drop, warn target.Progress) error {
	t.mu.Lock()
	known, remembered := t.volumes[key]
	t.mu.Unlock()
	if !remembered {
		return nil
	}
	lasting := map[string]stack.Mount{}
	for _, mount := range known {
		switch dropped := drop.Takes(target.AnonymousVolume(mount.Source, serviceOfKey(key))); {
		case mount.Lasting && !dropped:
			lasting[mount.Target] = mount
		case settled(mount):
		case dropped && t.docker() != nil:
			if err := t.docker().RemoveVolume(ctx, mount.Source); err != nil {
				return err
			}
		default:
			warn(fmt.Sprintf("the anonymous volume %s, which was at %s, is left behind", mount.Source, mount.Target))
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.volumes[key] = lasting; len(lasting) > 0 {
		return t.notes.Save(volumesPrefix+key, lasting)
	}
	delete(t.volumes, key)
	return t.notes.Delete(volumesPrefix + key)
}

// releaseAllVolumes covers the replicas that something else removed.
func (t *Target) releaseAllVolumes(ctx context.Context, options target.TeardownOptions) (notices []stack.Notice, err error) {
	t.mu.Lock()
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(t.volumes)), func(key string) bool { return slices.Contains(options.Spared, serviceOfKey(key)) })
	t.mu.Unlock()
	for _, key := range keys {
		warn := func(message string) { notices = append(notices, stack.Notice{Message: message}) }
		err = cmp.Or(err, t.releaseVolumes(ctx, key, func(stack.Mount) bool { return false }, options.Drop, warn))
	}
	return notices, err
}
