// Package catalog finds apps in folders and Git repositories, and turns an app and its answers into a stack.
// It asks the user nothing: what is missing or needs consent comes back as data.
package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"tutti/internal/host/home"
	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// Kind says where a catalog's files are.
type Kind string

// The kinds of catalog. A folder is read where it is, and a repository from a copy.
const (
	Folder   Kind = "folder"
	Git      Kind = "git"
	Embedded Kind = "built-in"
)

// Catalog is a place with apps in it.
type Catalog struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// Source is a path, or a URL without its credentials. Path is the folder within it that has the apps.
	Source string `json:"source,omitempty"`
	Path   string `json:"path,omitempty"`
	// Ref is the branch or tag that is followed, and Commit what was last fetched.
	Ref    string `json:"ref,omitempty"`
	Commit string `json:"commit,omitempty"`
	// Problem says why it cannot be read.
	Problem string `json:"problem,omitempty"`

	folder string
}

// record is what is stored of a catalog.
type record struct {
	Catalog
	URL string `json:"url,omitempty"`
}

// Library holds a user's catalogs.
type Library struct {
	home home.Dir
	// env is the user's, for git, providers' programs and the variables of targets. No app sees it.
	env proc.Env
}

// Open returns the catalogs of a state folder.
func Open(dir home.Dir, env proc.Env) *Library { return &Library{dir, env} }

var nameForm = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]*$`)

// isName holds for what can name a catalog or a stack.
func isName(name string) bool { return len(name) <= 200 && nameForm.MatchString(name) }

func (l *Library) recordFile(name string) string {
	return filepath.Join(l.home.Catalogs(), name+".json")
}

// checkout is where a commit of a catalog's repository is kept. An update fills another, and so spoils no reader's.
func (l *Library) checkout(name, commit string) string {
	return filepath.Join(l.home.Catalogs(), name, commit)
}

// Catalogs lists the user's by name, and then the built-in one.
func (l *Library) Catalogs() ([]Catalog, error) {
	var catalogs []Catalog
	for _, name := range l.names() {
		r, err := l.read(name)
		if err != nil {
			r.Catalog = Catalog{Name: name, Problem: err.Error()}
		}
		catalogs = append(catalogs, r.Catalog)
	}
	own, err := l.unpackBuiltIn()
	return append(catalogs, own), err
}

func (l *Library) names() (names []string) {
	files, _ := os.ReadDir(l.home.Catalogs()) // there is none before the first catalog
	for _, file := range files {
		if name, ok := strings.CutSuffix(file.Name(), ".json"); ok && isName(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (l *Library) unknown(name string) error {
	return stack.Invalidf("no catalog is named %q%s", text.Escape(name), text.Suggest(name, append(l.names(), BuiltIn)))
}

func (l *Library) read(name string) (r record, err error) {
	if !slices.Contains(l.names(), name) {
		return r, l.unknown(name)
	}
	data, err := os.ReadFile(l.recordFile(name))
	if err = cmp.Or(err, json.Unmarshal(data, &r)); err != nil {
		return r, fmt.Errorf("its record cannot be read (%w); remove the catalog and add it again", err)
	}
	r.Name = name
	l.locate(&r.Catalog)
	return r, nil
}

func (l *Library) locate(c *Catalog) {
	root := c.Source
	if c.Kind == Git {
		root = l.checkout(c.Name, c.Commit)
	}
	c.folder = filepath.Join(root, c.Path)
}

// Addition asks for a catalog.
type Addition struct{ Name, Source, Ref, Path string }

// Add fetches a catalog if it is a repository, and stores it. After a failure nothing of it is left.
func (l *Library) Add(ctx context.Context, a Addition) (Catalog, error) {
	r := record{Catalog: Catalog{Name: a.Name, Kind: Git, Source: a.Source, Ref: a.Ref, Path: a.Path}}
	info, statErr := os.Stat(a.Source)
	switch {
	case !isName(a.Name):
		return r.Catalog, stack.Invalidf("%q cannot name a catalog; use lowercase letters, digits, - and _", text.Escape(a.Name))
	case a.Name == BuiltIn:
		return r.Catalog, stack.Invalidf("%s is the catalog that comes with tutti; choose another name", BuiltIn)
	case slices.Contains(l.names(), a.Name):
		return r.Catalog, stack.Invalidf("there is already a catalog named %s; choose another name, or run `tutti catalog remove %[1]s` first", a.Name)
	case a.Path != "" && !filepath.IsLocal(a.Path):
		return r.Catalog, stack.Invalidf("the path %q leads out of the catalog; name a folder within it", text.Escape(a.Path))
	case statErr == nil && !info.IsDir():
		return r.Catalog, stack.Invalidf("%s is a file; a catalog is the folder that holds it", text.Escape(a.Source))
	case statErr == nil:
		var err error
		if r.Source, err = filepath.Abs(a.Source); err != nil {
			return r.Catalog, err
		}
		if a.Ref == "" && !isBareRepository(r.Source) {
			r.Kind = Folder
		}
	case !gitURL.MatchString(a.Source):
		return r.Catalog, stack.Invalidf("%s is neither a folder nor the URL of a Git repository", text.Escape(withoutCredentials(a.Source)))
	}
	if r.Kind == Git {
		r.URL, r.Source = r.Source, withoutCredentials(r.Source)
	}
	c, err := l.refresh(ctx, r)
	if err != nil {
		_ = home.RemoveWhole(l.checkout(a.Name, "")) // the first error says why
	}
	return c, err
}

// Update fetches a catalog's repository again. After a failure the catalog is as it was. No instance is touched.
func (l *Library) Update(ctx context.Context, name string) (Catalog, error) {
	if name == BuiltIn {
		return l.unpackBuiltIn()
	}
	r, err := l.read(name)
	if err != nil {
		return Catalog{Name: name}, err
	}
	return l.refresh(ctx, r)
}

func (l *Library) refresh(ctx context.Context, r record) (_ Catalog, err error) {
	before := r.Catalog
	if r.Kind == Git {
		if r.Commit, err = l.fetch(ctx, r); err != nil {
			return before, err
		}
	}
	if l.locate(&r.Catalog); r.Kind == Git && r.Commit == before.Commit {
		return r.Catalog, nil
	}
	if _, err := l.entries(r.Catalog); err != nil {
		return before, err
	}
	data, _ := json.MarshalIndent(r, "", "  ") // plain data always marshals
	if err := home.ReplaceFile(l.recordFile(r.Name), data); err != nil {
		return before, l.home.Explain(err)
	}
	if before.Commit != "" {
		_ = home.RemoveWhole(l.checkout(r.Name, before.Commit)) // one that stays is never read
	}
	return r.Catalog, nil
}

// Remove forgets a catalog. Its instances have their own copies.
func (l *Library) Remove(name string) error {
	switch {
	case name == BuiltIn:
		return stack.Invalidf("%s comes with tutti and cannot be removed", BuiltIn)
	case !slices.Contains(l.names(), name):
		return l.unknown(name)
	}
	if err := os.Remove(l.recordFile(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return home.RemoveWhole(l.checkout(name, ""))
}
