package layout

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"

	"go.yaml.in/yaml/v4"
)

// Clean returns a path as the repository has it. Flux takes a leading slash for the repository's top too.
func Clean(dir string) string {
	if dir = path.Clean("/" + dir)[1:]; dir == "" {
		return "."
	}
	return dir
}

// ErrUncovered says that Flux would not apply a folder.
var ErrUncovered = errors.New("not covered")

// Trace follows a Kustomization's path, as Flux does, to the folder as it will be once it is written. It reports
// whether something else on the way defines the stack's namespace, which kustomize then refuses a second time.
func (f Folder) Trace(files Files, root string) (definesNamespace bool, err error) {
	changes, err := f.Write(files, Files{AnswersFile: {}})
	if err != nil {
		return false, err
	}
	w := &walk{Folder: f, files: files.With(changes), seen: map[string]bool{}}
	if w.files.kustomizationIn(root) != "" {
		w.follow(root, nil)
	} else {
		w.scan(root)
	}
	if !w.seen[f.Path()] {
		return false, ErrUncovered
	}
	return w.definesNamespace, w.renamed
}

type walk struct {
	Folder
	files Files
	seen  map[string]bool

	definesNamespace bool
	// renamed is set if a kustomization on the way to the folder would give its objects other names.
	renamed error
}

// scan is what Flux does in a path with no kustomization: it takes each file, down to the folders that have one.
func (w *walk) scan(root string) {
	for _, file := range w.files.within(root) {
		outermost := file
		for dir := path.Dir(file); dir != root; dir = path.Dir(dir) {
			if w.files.kustomizationIn(dir) != "" {
				outermost = dir
			}
		}
		w.follow(outermost, nil)
	}
}

func (w *walk) follow(entry string, renamed error) {
	if w.seen[entry] {
		return
	}
	if w.seen[entry] = true; entry == w.Path() {
		w.renamed = renamed
		return
	}
	file := w.files.kustomizationIn(entry)
	if file == "" {
		w.definesNamespace = w.definesNamespace || definesNamespace(w.files[entry], w.Namespace)
		return
	}
	k, _ := w.files.readKustomization(file) // Flux reports one that is broken
	switch {
	case k.Namespace != "" && k.Namespace != w.Namespace:
		renamed = fmt.Errorf("%s in the repository moves all that it lists to the namespace %s; set the target's `namespace` to that, or give it another `path`", file, k.Namespace)
	case k.NamePrefix != "" || k.NameSuffix != "":
		renamed = fmt.Errorf("%s in the repository renames all that it lists, so services would not find each other; give the target another `path`", file)
	}
	for _, inner := range k.entries() {
		w.follow(path.Join(entry, inner), renamed)
	}
}

func definesNamespace(content []byte, name string) bool {
	if !bytes.Contains(content, []byte("Namespace")) {
		return false
	}
	var found []string
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var object struct {
			Kind     string
			Metadata struct{ Name string }
		}
		if decoder.Decode(&object) != nil {
			return slices.Contains(found, name)
		}
		if object.Kind == "Namespace" {
			found = append(found, object.Metadata.Name)
		}
	}
}
