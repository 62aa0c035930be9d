// Package layout says what a stack's folder in a repository holds, and whether Flux applies it. It has no I/O.
package layout

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// Files maps a repository's paths to their content, which is nil where it has not been read.
type Files map[string][]byte

// Reads reports whether this package may need a file's content.
func Reads(file string) bool {
	return isYAML(file) || slices.Contains(kustomizationNames, path.Base(file))
}

func isYAML(file string) bool { return path.Ext(file) == ".yaml" || path.Ext(file) == ".yml" }

func (f Files) has(file string) bool {
	_, present := f[file]
	return present
}

func isWithin(file, dir string) bool { return dir == "." || strings.HasPrefix(file, dir+"/") }

// within lists the files beneath a folder, in order.
func (f Files) within(dir string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f)), func(file string) bool { return !isWithin(file, dir) })
}

// Folder is a stack's place in a repository.
type Folder struct {
	// Parent is a clean path from the repository's top, which is ".".
	Parent, Stack string
	Namespace     string
}

// Path is that of the folder itself.
func (f Folder) Path() string { return path.Join(f.Parent, f.Stack) }

// mark starts each file that tutti has written. It touches no other.
func (f Folder) mark() []byte {
	return fmt.Appendf(nil, "# Written by tutti for the namespace %s. Its next `up` undoes any edit.\n", f.Namespace)
}

// isMarked allows for a checkout that has changed the ends of lines.
func (f Folder) isMarked(content []byte) bool {
	return bytes.HasPrefix(content, bytes.TrimSpace(f.mark()))
}

// AnswersFile is the one file of a folder that holds no object.
const AnswersFile = "answers.yaml"

// Read returns tutti's files in the folder by their names, without their marks and the kustomization.
func (f Folder) Read(files Files) (Files, error) {
	if own := files.kustomizationIn(f.Path()); own != "" && !f.isMarked(files[own]) || own == "" && slices.ContainsFunc(files.within(f.Path()), func(file string) bool {
		return isYAML(file) && !f.isMarked(files[file])
	}) {
		return nil, fmt.Errorf("the folder %s in the repository is not that of this stack in the namespace %s; give the stack another name, or the target another `path`", f.Path(), f.Namespace)
	}
	for dir := f.Path(); dir != "."; dir = path.Dir(dir) {
		if files.has(dir) {
			return nil, fmt.Errorf("%s in the repository is a file, a link or a submodule, and no folder; give the target another `path`", dir)
		}
	}
	own := Files{}
	for _, file := range files.within(f.Path()) {
		if name := path.Base(file); path.Dir(file) == f.Path() && f.isMarked(files[file]) && name != kustomizationNames[0] {
			_, own[name], _ = bytes.Cut(files[file], []byte("\n"))
		}
	}
	return own, nil
}

// Write returns the changes that make the folder hold some files, with nil for each path that goes. With no files
// the folder goes.
func (f Folder) Write(files, wanted Files) (Files, error) {
	before, err := f.Read(files)
	if err != nil {
		return nil, err
	}
	changes, all := Files{}, Files{}
	if maps.Copy(all, wanted); len(wanted) > 0 {
		listing := []byte(kustomizationStart + "resources:")
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(wanted)), func(name string) bool { return name == AnswersFile })
		for _, name := range names {
			listing = append(listing, "\n  - "+name...)
		}
		if len(names) == 0 {
			listing = append(listing, " []"...)
		}
		all[kustomizationNames[0]] = append(listing, '\n')
	}
	for name, content := range all {
		file, marked := path.Join(f.Path(), name), slices.Concat(f.mark(), content)
		if files.has(file) && !f.isMarked(files[file]) {
			return nil, fmt.Errorf("%s in the repository is someone else's, and the stack needs its name; remove or rename it", file)
		} else if !bytes.Equal(files[file], marked) {
			changes[file] = marked
		}
	}
	for _, name := range append(slices.Collect(maps.Keys(before)), kustomizationNames[0]) {
		if file := path.Join(f.Path(), name); all[name] == nil && files.has(file) {
			changes[file] = nil
		}
	}
	return changes, f.list(files, changes, len(wanted) > 0)
}

// list has the parent kustomization name the folder, or not.
func (f Folder) list(files, changes Files, listed bool) error {
	parent := files.kustomizationIn(f.Parent)
	if parent == "" {
		// Without one, Flux applies all that it finds, so a list would drop what others have there. An empty folder
		// cannot be kept in Git, and Flux prunes nothing while its path is missing.
		others := slices.ContainsFunc(files.within(f.Parent), func(file string) bool {
			maybeSubmodule := path.Ext(file) == "" && files.has(".gitmodules")
			return (Reads(file) || maybeSubmodule) && !isWithin(file, f.Path())
		})
		if file := path.Join(f.Parent, kustomizationNames[0]); !others && listed {
			changes[file] = []byte(kustomizationStart + "resources:\n  - " + scalar(f.Stack) + "\n")
		} else if !others && len(changes) > 0 {
			changes[file] = []byte(kustomizationStart + "resources: []\n")
		}
		return nil
	}
	if _, err := files.readKustomization(parent); err != nil {
		return err
	}
	edited, err := relist(files[parent], f.Stack, listed)
	if err != nil {
		return fmt.Errorf("%s in the repository cannot be changed (%w); fix it there", parent, err)
	}
	if !bytes.Equal(edited, files[parent]) {
		changes[parent] = edited
	}
	return nil
}

// With returns the files as they are after some changes.
func (f Files) With(changes Files) Files {
	after := Files{}
	maps.Copy(after, f)
	for file, content := range changes {
		if after[file] = content; content == nil {
			delete(after, file)
		}
	}
	return after
}
