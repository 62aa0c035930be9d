package composefile

import (
	"cmp"
	"slices"

	"tutti/internal/resource"
	"tutti/internal/stack"
)

// List returns what `config --services`, --volumes, --networks, --profiles or --images prints. Services come
// after their dependencies.
func (l *Loaded) List(kind string) []string {
	var names []string
	switch kind {
	case "services":
		names, _ = stack.Order(l.selected, l.dependencies)
		return names
	case "volumes":
		return sortedKeys(l.selectedProject(false).Volumes)
	case "networks":
		return sortedKeys(l.selectedProject(false).Networks)
	case "profiles":
		for _, service := range l.project.Services {
			names = append(names, service.Profiles...)
		}
		slices.Sort(names)
		return slices.Compact(names)
	case "images":
		for _, name := range l.selected {
			names = append(names, l.images(name)...)
		}
	}
	return names
}

func (l *Loaded) images(name string) []string {
	service := l.project.Services[name]
	if provider := l.providers[name]; provider != nil {
		service.Image = cmp.Or(provider.Image, service.Image)
	}
	if service.Image == "" && service.Build == nil {
		return nil
	}
	images := []string{l.imageName(&service)}
	for _, hook := range service.PreStart {
		if hook.Image != "" && !slices.Contains(images, hook.Image) {
			images = append(images, hook.Image)
		}
	}
	return images
}

// ExternalVolumes lists the real names of the volumes that the file only borrows, whatever is selected.
func (l *Loaded) ExternalVolumes() []string { return l.volumeNames(true) }

// DeclaredVolumes lists the real names of the volumes that the file owns, whatever is selected. It leaves
// out the external ones.
func (l *Loaded) DeclaredVolumes() []string { return l.volumeNames(false) }

func (l *Loaded) volumeNames(external bool) []string {
	names := []string{} // nil would reach the daemon as no list at all, and not as an empty one
	for _, volume := range l.project.Volumes {
		if bool(volume.External) == external {
			names = append(names, volume.Name)
		}
	}
	for name, provider := range l.providers {
		if provider.OwnServer() && !external {
			names = append(names, resource.VolumeName(l.identity.Name, name, provider.Type))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
