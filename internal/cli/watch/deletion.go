package watch

import (
	"path"
	"slices"
)

// Copied holds the paths in a container that were copied there, each with whether it is a folder.
type Copied map[string]bool

// Deletion is how removals are carried out in one container. Its own files can be made again, but a mount holds data,
// of which only what was copied there may go.
type Deletion struct {
	// Trees go with all that they hold. Files and Folders are in mounts; a folder goes if it is empty by then.
	Trees, Files, Folders []string
	// Kept is in a mount, and was not copied there.
	Kept []string
}

// PlanDeletion sorts removals by the paths that are mounted in the container.
func PlanDeletion(removals, mounts []string, copied Copied) (d Deletion) {
	for _, target := range removals {
		folder, known := copied[target]
		switch {
		case slices.ContainsFunc(mounts, func(mount string) bool { return contains(target, mount) }):
		case !slices.ContainsFunc(mounts, func(mount string) bool { return contains(mount, target) }):
			d.Trees = append(d.Trees, target)
		case !known:
			d.Kept = append(d.Kept, target)
		case folder:
			d.Folders = append(d.Folders, target)
		default:
			d.Files = append(d.Files, target)
		}
	}
	slices.Sort(d.Folders)
	slices.Reverse(d.Folders)
	d.Trees, d.Kept = outermost(d.Trees), outermost(d.Kept)
	return d
}

// outermost drops the paths that go with their folder.
func outermost(paths []string) []string {
	listed := make(map[string]bool, len(paths))
	for _, p := range paths {
		listed[p] = true
	}
	return slices.DeleteFunc(paths, func(p string) bool { return listed[path.Dir(p)] })
}
