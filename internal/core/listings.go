package core

import (
	"cmp"
	"context"
	"slices"

	"tutti/internal/parallel"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// InstanceProcesses is one instance in the answer of `top`.
type InstanceProcesses struct {
	Service string `json:"service"`
	Name    string `json:"name"`
	// Index is 0 for a one-off.
	Index int `json:"index"`
	target.ProcessTable
}

// InstanceImage is one instance in the answer of `images`.
type InstanceImage struct {
	Service string `json:"service"`
	Name    string `json:"name"`
	Image   string `json:"image"`
	ImageID string `json:"image_id"`
	target.ImageFacts
}

// listSelected lists a stack afresh, and returns the selected instances by name. What is not known is an error.
func (c *controller) listSelected(ctx context.Context, ref Ref, selection Selection) ([]stack.Instance, error) {
	if err := c.observeAs(ctx, ref, selection); err != nil {
		return nil, err
	}
	instances := selected(c.view.All(), selection.Services, selection.Index)
	if i := slices.IndexFunc(instances, func(i stack.Instance) bool { return i.Unknown != "" }); i >= 0 {
		return nil, &stack.UnreachableError{Message: instances[i].Unknown}
	}
	if err := c.state().unreachable; err != nil && len(instances) == 0 {
		return nil, err
	}
	slices.SortFunc(instances, func(a, b stack.Instance) int { return cmp.Compare(a.Name, b.Name) })
	return instances, nil
}

func hasNoProcesses(i stack.Instance) bool {
	return i.Phase != stack.PhaseRunning && i.Phase != stack.PhasePaused
}

// Processes lists what runs in the selected instances.
func (m *Manager) Processes(ctx context.Context, ref Ref, selection Selection) ([]InstanceProcesses, error) {
	c, release := m.acquire(ref)
	defer release()
	instances, err := c.listSelected(ctx, ref, selection)
	if err != nil {
		return nil, err
	}
	lister, ok := c.target.(target.ProcessLister)
	if !ok {
		return nil, stack.Invalidf("this target does not list processes; `tutti exec SERVICE ps` may")
	}
	instances = slices.DeleteFunc(instances, hasNoProcesses)
	tables, all := lister.Processes(ctx, instances), []InstanceProcesses{}
	for _, instance := range instances {
		if instance.OneOff {
			instance.Index = 0
		}
		all = append(all, InstanceProcesses{Service: instance.Service, Name: instance.Name, Index: instance.Index, ProcessTable: tables[instance.ID]})
	}
	return all, nil
}

// Images lists the image that each selected instance was made from, whatever its name stands for by now.
func (m *Manager) Images(ctx context.Context, ref Ref, selection Selection) ([]InstanceImage, error) {
	c, release := m.acquire(ref)
	defer release()
	instances, err := c.listSelected(ctx, ref, selection)
	all, ids := []InstanceImage{}, []string{}
	for _, instance := range instances {
		if instance.Kind == stack.Container {
			all, ids = append(all, InstanceImage{Service: instance.Service, Name: instance.Name, Image: instance.Image, ImageID: instance.ImageID}), append(ids, instance.ImageID)
		}
	}
	describer, ok := c.target.(target.ImageDescriber)
	if err != nil || !ok {
		return all, err
	}
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	facts := make([]target.ImageFacts, len(ids))
	err = parallel.Range(len(ids), func(i int) (err error) {
		facts[i], err = describer.DescribeImage(ctx, ids[i])
		return err
	})
	for i := range all {
		all[i].ImageFacts = facts[slices.Index(ids, all[i].ImageID)]
	}
	return all, err
}

// Volumes lists the stack's volumes, or those that the selected services mount.
func (m *Manager) Volumes(ctx context.Context, ref Ref, selection Selection) ([]target.Volume, error) {
	c, release := m.acquire(ref)
	defer release()
	if _, err := c.listSelected(ctx, ref, selection); err != nil {
		return nil, err
	}
	lister, ok := c.target.(target.VolumeLister)
	if !ok {
		return nil, stack.Invalidf("this target does not list volumes; `tutti down -v --dry-run` names those that hold the stack's data")
	}
	volumes, err := lister.Volumes(ctx)
	named := set(selection.Services)
	volumes = slices.DeleteFunc(volumes, func(v target.Volume) bool {
		return len(named) > 0 && !slices.ContainsFunc(v.Services, func(service string) bool { return named[service] })
	})
	slices.SortFunc(volumes, func(a, b target.Volume) int { return cmp.Compare(a.Name, b.Name) })
	return append([]target.Volume{}, volumes...), err
}
