package core

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"tutti/internal/core/store"
	"tutti/internal/host/home"
	"tutti/internal/stack"
)

// Several Compose files can share a project's name, and so a stack. Each service's provenance tells a service
// that has left its file from one that belongs to another.

// stdinFile is how a project names a file that came from standard input.
const stdinFile = "-"

// noteProvenance records where the services of an `up` come from. It runs before the header takes the new project.
func noteProvenance(header *store.Stack, wanted *stack.Stack) {
	known := map[string]stack.Provenance{}
	portable := func(project stack.Project) stack.Project {
		if wanted.Away == nil {
			return project
		}
		return withoutFolder(project)
	}
	for _, name := range header.Defined { // an earlier release recorded none
		known[name] = stack.Provenance{Project: portable(header.Project)}
	}
	maps.Copy(known, header.Provenance)
	for _, name := range wanted.Unselected {
		if before, has := known[name]; has {
			before.Project = portable(wanted.Project)
			known[name] = before
		}
	}
	for name, service := range wanted.Services {
		servers := known[name].Servers
		if service.Provider.OwnServer() && !slices.Contains(servers, service.Provider.Type) {
			servers = append(slices.Clip(servers), service.Provider.Type)
		}
		known[name] = stack.Provenance{Project: portable(wanted.Project), Volumes: service.OwnVolumes(), Servers: servers}
	}
	header.Provenance = known
}

func withoutFolder(project stack.Project) stack.Project {
	bare := stack.Project{Name: project.Name}
	for _, file := range project.Files {
		if relative, err := filepath.Rel(project.Dir, file); err == nil {
			file = relative
		}
		bare.Files = append(bare.Files, file)
	}
	return bare
}

// projectOf returns the files that a service came from. Another tool's containers tell that themselves.
func (c *controller) projectOf(service string) stack.Project {
	header := c.header()
	if known, has := header.Provenance[service]; has {
		return known.Project
	}
	for _, instance := range c.view.All() {
		if instance.Service == service && len(instance.Origin.Files) > 0 {
			return stack.Project{Name: header.Name, Dir: instance.Origin.Dir, Files: instance.Origin.Files}
		}
	}
	return header.Project
}

// ownProject returns the files of the stack's last `up`, whichever tool ran it.
func (c *controller) ownProject() stack.Project {
	header := c.header()
	if instances := c.view.All(); len(header.Files) == 0 && len(instances) > 0 {
		return c.projectOf(instances[0].Service)
	}
	return header.Project
}

// cameFrom reports whether the stack, as far as anyone knows, has been started from a folder.
func (c *controller) cameFrom(dir string) bool {
	header := c.header()
	folders := []string{header.Dir}
	for _, known := range header.Provenance {
		folders = append(folders, known.Project.Dir)
	}
	for _, instance := range c.view.All() {
		folders = append(folders, instance.Origin.Dir)
	}
	folders = slices.DeleteFunc(folders, func(folder string) bool { return folder == "" })
	return len(folders) == 0 && len(c.allRevisions()) == 0 || slices.ContainsFunc(folders, func(folder string) bool { return home.SameFolder(folder, dir) })
}

// hasOtherFile reports whether a service's project has a file that the one at hand lacks, and that still exists.
// A file that has been renamed or deleted defines nothing any more. A folder that is gone has moved to the one at hand.
func hasOtherFile(of, atHand stack.Project) bool {
	if _, err := os.Stat(of.Dir); err != nil {
		of = withoutFolder(of)
		of.Dir = atHand.Dir
	}
	return slices.ContainsFunc(of.Files, func(file string) bool {
		if file == stdinFile {
			return !slices.Contains(atHand.Files, stdinFile)
		}
		if !filepath.IsAbs(file) {
			file = filepath.Join(of.Dir, file)
		}
		_, err := os.Stat(file)
		return !os.IsNotExist(err) && !slices.ContainsFunc(atHand.Files, func(own string) bool { return home.SameFolder(own, file) })
	})
}

// revertToRemaining makes a stack that of the files whose services outlast a `down` of the last `up`'s files.
func revertToRemaining(header *store.Stack, remaining []string) {
	known, has := header.Provenance[remaining[0]]
	if !has || slices.ContainsFunc(remaining, func(name string) bool { return slices.Contains(header.Defined, name) }) {
		return
	}
	if header.Defined = nil; known.Project.Dir != "" {
		header.Project = known.Project
	}
	for _, name := range slices.Sorted(maps.Keys(header.Provenance)) {
		if slices.Equal(header.Provenance[name].Project.Files, known.Project.Files) {
			header.Defined = append(header.Defined, name)
		}
	}
}
