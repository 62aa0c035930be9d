package catalog

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/cli"

	"tutti/internal/source/catalog/appfiles"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// entry is a file or a folder that should hold an app.
type entry struct {
	name    string
	catalog Catalog
	source  string
	// problem is one that its place has.
	problem error
}

// entries lists a catalog's YAML files, and its folders that have a Compose file.
func (l *Library) entries(c Catalog) ([]entry, error) {
	if c.Problem != "" {
		return nil, stack.Invalidf("the catalog %s: %s", c.Name, c.Problem)
	}
	root, err := filepath.EvalSymlinks(c.folder)
	var files []os.DirEntry
	if err == nil {
		files, err = os.ReadDir(root)
	}
	if checkout, _ := filepath.EvalSymlinks(l.checkout(c.Name, c.Commit)); err != nil || c.Kind == Git && !appfiles.Within(checkout, root) {
		return nil, stack.Invalidf("the catalog %s has no folder %s that can be read", c.Name, text.Escape(cmp.Or(c.Path, c.Source)))
	}
	var entries []entry
	for _, file := range files {
		e := entry{name: file.Name(), catalog: c, source: filepath.Join(root, file.Name())}
		switch ending := filepath.Ext(e.name); {
		case strings.HasPrefix(e.name, "."), slices.Contains(cli.DefaultOverrideFileNames, e.name):
			continue
		case composefile.AppFiles(e.source) != nil:
		case slices.Contains(cli.DefaultFileNames, e.name):
			e.name, e.source = c.Name, root
		case !file.IsDir() && (strings.EqualFold(ending, ".yaml") || strings.EqualFold(ending, ".yml")):
			e.name = strings.TrimSuffix(e.name, ending)
		default:
			continue
		}
		if e.source, err = filepath.EvalSymlinks(e.source); err != nil || !appfiles.Within(root, e.source) {
			e.problem = stack.Invalidf("%s is a link that leads outside the catalog, or nowhere; put the app itself there", text.Escape(file.Name()))
		} else if info, err := os.Stat(e.source); err != nil || !info.IsDir() && !info.Mode().IsRegular() || text.Escape(e.name) != e.name {
			e.problem = stack.Invalidf("%s is not a plain file or folder with a plain name; replace it", text.Escape(file.Name()))
		}
		if i := slices.IndexFunc(entries, func(other entry) bool { return other.name == e.name }); i >= 0 {
			if entries[i].source != e.source {
				entries[i].problem = stack.Invalidf("two apps of the catalog are named %s; rename %s", text.Escape(e.name), text.Escape(file.Name()))
			}
			continue
		}
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	return entries, nil
}

// Listing is what the catalogs hold. A catalog or an app that cannot be read is there, with its problem.
type Listing struct {
	Catalogs []Catalog `json:"catalogs"`
	Apps     []Summary `json:"apps"`
}

// List reads one catalog, or all if the name is empty.
func (l *Library) List(ctx context.Context, name string) (Listing, error) {
	catalogs, err := l.only(name)
	listing := Listing{Catalogs: catalogs, Apps: []Summary{}}
	for i, c := range catalogs {
		entries, err := l.entries(c)
		if err != nil {
			catalogs[i].Problem = err.Error()
		}
		for _, e := range entries {
			app, err := l.readApp(ctx, e)
			if err != nil {
				app.Problem, _, _ = strings.Cut(err.Error(), "\n")
			}
			listing.Apps = append(listing.Apps, app.Summary)
		}
	}
	return listing, cmp.Or(err, ctx.Err())
}

func (l *Library) only(name string) ([]Catalog, error) {
	catalogs, err := l.Catalogs()
	if catalogs = slices.DeleteFunc(catalogs, func(c Catalog) bool { return name != "" && c.Name != name }); len(catalogs) == 0 {
		return nil, l.unknown(name)
	}
	return catalogs, err
}

// Search lists the apps that mention every word, those that have them in their names first.
func (l *Library) Search(ctx context.Context, query string) ([]Summary, error) {
	listing, err := l.List(ctx, "")
	return Matching(listing.Apps, query), err
}

// Matching is Search among some apps.
func Matching(apps []Summary, query string) []Summary {
	words := strings.Fields(strings.ToLower(query))
	lacking := func(texts ...string) int {
		all := strings.ToLower(strings.Join(texts, " "))
		return len(slices.DeleteFunc(slices.Clone(words), func(word string) bool { return strings.Contains(all, word) }))
	}
	found := slices.DeleteFunc(slices.Clone(apps), func(app Summary) bool {
		return lacking(append([]string{app.Name, app.Title, app.Description, app.Category}, app.Tags...)...) > 0
	})
	slices.SortStableFunc(found, func(a, b Summary) int { return lacking(a.Name, a.Title) - lacking(b.Name, b.Title) })
	return found
}

// UnknownAppError says that no catalog has an app.
type UnknownAppError struct{ stack.InputError }

func (e *UnknownAppError) Unwrap() error { return &e.InputError }

// Find reads the app NAME or CATALOG/NAME. The user's catalogs come before the built-in one.
func (l *Library) Find(ctx context.Context, fullName string) (*App, error) {
	within, name := splitName(fullName)
	catalogs, err := l.only(within)
	if err != nil {
		return nil, err
	}
	var found []entry
	var known, rivals []string
	for _, c := range catalogs {
		entries, err := l.entries(c)
		if err != nil && within != "" {
			return nil, err
		}
		for _, e := range entries {
			if known = append(known, e.name); e.name == name && (len(found) == 0 || c.Kind != Embedded) {
				found, rivals = append(found, e), append(rivals, c.Name+"/"+name)
			}
		}
	}
	if len(found) > 1 {
		return nil, stack.Invalidf("several catalogs have that app; name one of %s", text.Escape(text.List(rivals)))
	}
	if len(found) == 0 {
		hint := text.SuggestOr(name, known, "`tutti catalog ls` lists what there is")
		return nil, &UnknownAppError{stack.InputError{Message: text.Escape(fmt.Sprintf("no catalog has an app named %q%s", fullName, hint))}}
	}
	return l.readApp(ctx, found[0])
}

func splitName(fullName string) (catalog, name string) {
	if catalog, name, qualified := strings.Cut(fullName, "/"); qualified {
		return catalog, name
	}
	return "", fullName
}
