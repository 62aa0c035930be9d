package catalog

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const tiny = "services: {web: {image: nginx}}\n"

func TestListingOutlastsBrokenEntries(t *testing.T) {
	s := newShelf(t, files{
		"wiki.yml":           "# slogan: Pages for a team\n# tags: notes, docs\n" + tiny,
		"notes/compose.yaml": "x-tutti: {app: {title: Jotter}}\n" + tiny,
		"torn.yaml":          "services: [",
		"settings.yaml":      "colour: red",
		"typo.yaml":          tiny + "x-tutti:\n  app:\n    titel: x",
		"schema.yaml":        tiny + "x-tutti: {app: {inputs: {properties: {A: {pattern: '('}}}}}",
		"lacking.yaml":       tiny + "x-tutti: {app: {inputs: {required: [PROT], properties: {PORT: {}}}}}",
		"remote.yaml":        tiny + "x-tutti: {app: {inputs: {$ref: 'file://ROOT/private/env'}}}",
		"twin.yaml":          tiny, "twin/compose.yaml": tiny,
		"away":      "->../private",
		"README.md": "", "docs/index.md": "", ".github/ci.yaml": "",
	})
	listing, err := s.List(t.Context(), "shelf")
	must(t, err)
	want := map[string]string{
		"wiki": "", "notes": "", "torn": "torn.yaml:1", "settings": "has no services", "typo": `did you mean "title"`, "schema": "not a valid JSON Schema",
		"lacking": `did you mean "PORT"`, "remote": "not a valid JSON Schema", "twin": "two apps", "away": "outside the catalog",
	}
	equal(t, "entries", len(listing.Apps), len(want))
	for _, app := range listing.Apps {
		if problem, known := want[app.Name]; !known || (problem == "") != (app.Problem == "") || !strings.Contains(app.Problem, problem) {
			t.Errorf("%s has the problem %q, want %q", app.Name, app.Problem, problem)
		}
	}
	found, err := s.Search(t.Context(), "NOTES")
	must(t, err)
	equal(t, "a name before a tag", []string{found[0].Title, found[1].Description}, []string{"Jotter", "Pages for a team"})
}

func TestFindingAnApp(t *testing.T) {
	s := newShelf(t, files{"hello.yaml": tiny, "wiki.yaml": tiny, "../second/wiki.yaml": tiny, "../second/compose.yaml": tiny})
	_, err := s.Add(t.Context(), Addition{Name: "second", Source: filepath.Join(s.root, "second")})
	must(t, err)
	for name, want := range map[string]string{"hello": "shelf/hello", "builtin/hello": "builtin/hello", "second/wiki": "second/wiki", "second": "second/second"} {
		app, err := s.Find(t.Context(), name)
		must(t, err)
		equal(t, name, app.FullName(), want)
	}
	for name, want := range map[string]string{"wiki": "second/wiki, shelf/wiki", "helo": `did you mean "hello"`, "shlef/wiki": `did you mean "shelf"`, "shelf/../private": "no catalog has"} {
		_, err := s.Find(t.Context(), name)
		refused(t, err, want)
	}

	installed := s.load("shelf/wiki", nil, nil).App
	equal(t, "an instance stays with its catalog", s.load("wiki", installed, nil).App.Catalog, "shelf")
	equal(t, "moving it needs consent", len(s.load("second/wiki", installed, nil).App.Unapproved), 1)
	_, err = s.try("hello", installed, nil)
	refused(t, err, "one is an instance of shelf/wiki")

	must(t, os.RemoveAll(filepath.Join(s.root, "second")))
	listing, err := s.List(t.Context(), "")
	must(t, err)
	equal(t, "a lost folder is one catalog's problem", []bool{listing.Catalogs[0].Problem != "", listing.Catalogs[1].Problem != ""}, []bool{true, false})
}

func TestRefusedCatalogsLeaveNothing(t *testing.T) {
	s := newShelf(t, files{"wiki.yaml": tiny})
	folder := filepath.Join(s.root, "shelf")
	for want, addition := range map[string]Addition{
		"cannot name a catalog": {Name: "../x", Source: folder},
		"comes with tutti":      {Name: BuiltIn, Source: folder},
		"already a catalog":     {Name: "shelf", Source: folder},
		"neither a folder":      {Name: "x", Source: "--upload-pack=x"},
		"is a file":             {Name: "x", Source: filepath.Join(folder, "wiki.yaml")},
		"leads out":             {Name: "x", Source: folder, Path: "../private"},
		"has no folder":         {Name: "x", Source: folder, Path: "absent"},
	} {
		_, err := s.Add(t.Context(), addition)
		refused(t, err, want)
	}
	equal(t, "catalogs", s.names(), []string{"shelf"})
}

func TestBuiltInAppsNeedNoAnswerAndNoConsent(t *testing.T) {
	s := newShelf(t, nil)
	listing, err := s.List(t.Context(), BuiltIn)
	must(t, err)
	equal(t, "there are some", len(listing.Apps) > 2, true)
	for _, app := range listing.Apps {
		equal(t, app.Name+"'s privileges", len(s.load(app.Name, nil, nil).App.Privileges), 0)
	}
}
