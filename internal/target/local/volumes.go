package local

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"

	"tutti/internal/parallel"
	"tutti/internal/plan"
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
	if err := t.storeVolumes(key, known); err != nil {
		return nil, err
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
	replicas, mounted := t.view.Replicas(removal.Service.Name), map[string]bool{}
	for _, instance := range removal.Instances {
		for _, mount := range instance.Mounts {
			mounted[mount.Source] = true
		}
	}
	for _, instance := range removal.Instances {
		if instance.OneOff || slices.ContainsFunc(replicas, func(other stack.Instance) bool { return other.Index == instance.Index }) {
			continue
		}
		known, err := t.markLasting(removal, instance)
		if err != nil {
			return err
		}
		for _, mount := range known {
			switch dropped := removal.Drop.Takes(target.AnonymousVolume(mount.Source, instance.Service)); {
			case mount.Lasting && !dropped:
			case mounted[mount.Source]:
				err = t.forgetVolume(instance.Service, mount.Source)
			default:
				err = t.releaseVolume(ctx, instance.Service, mount.Source, mount.Target, dropped, removal.Warn)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// markLasting notes which of a removed instance's volumes its service keeps, and returns all of its replica's.
func (t *Target) markLasting(removal target.Removal, instance stack.Instance) ([]stack.Mount, error) {
	kept := slices.DeleteFunc(slices.Clone(instance.Mounts), func(m stack.Mount) bool {
		return !removal.Service.KeepsVolume(m) || removal.Drop.Takes(target.AnonymousVolume(m.Source, instance.Service))
	})
	for i := range kept {
		kept[i].Lasting = true
	}
	return t.rememberVolumes(instance.Service, instance.Index, []stack.Instance{{Mounts: kept}}, false)
}

// rememberedVolumes lists them by replica and path.
func (t *Target) rememberedVolumes() (volumes []plan.RememberedVolume) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(t.volumes)) {
		index, _ := strconv.Atoi(path.Base(key)) // volumesKey wrote it
		for _, at := range slices.Sorted(maps.Keys(t.volumes[key])) {
			mount := t.volumes[key][at]
			volumes = append(volumes, plan.RememberedVolume{Data: target.AnonymousVolume(mount.Source, serviceOfKey(key)), Index: index, Path: at, Lasting: mount.Lasting})
		}
	}
	return volumes
}

// releaseVolume deletes a remembered volume, or else names it as left behind, and forgets it.
func (t *Target) releaseVolume(ctx context.Context, service, name, at string, deletes bool, warn target.Progress) error {
	if !deletes || t.docker() == nil {
		warn(fmt.Sprintf("the anonymous volume %s, which was at %s, is left behind", name, at))
	} else if err := t.docker().RemoveVolume(ctx, name); err != nil {
		return err
	}
	return t.forgetVolume(service, name)
}

func (t *Target) forgetVolume(service, name string) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, known := range t.volumes {
		rest := maps.Clone(known)
		maps.DeleteFunc(rest, func(_ string, mount stack.Mount) bool { return serviceOfKey(key) == service && mount.Source == name })
		err = cmp.Or(err, t.storeVolumes(key, rest))
	}
	return err
}

// storeVolumes replaces what a replica is known to have. The caller holds mu.
func (t *Target) storeVolumes(key string, known map[string]stack.Mount) (err error) {
	if maps.Equal(known, t.volumes[key]) {
		return nil
	} else if len(known) == 0 {
		delete(t.volumes, key)
		return t.notes.Delete(volumesPrefix + key)
	}
	if err = t.notes.Save(volumesPrefix+key, known); err == nil {
		t.volumes[key] = known
	}
	return err
}
