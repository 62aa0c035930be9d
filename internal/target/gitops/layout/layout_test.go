package layout

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var shop = Folder{Parent: "apps", Stack: "shop", Namespace: "shop"}

func filesOf(pairs ...string) Files {
	files := Files{}
	for pair := range slices.Chunk(pairs, 2) {
		files[pair[0]] = []byte(pair[1])
	}
	return files
}

func written(t interface{ Fatal(...any) }, folder Folder, files, wanted Files) Files {
	changes, err := folder.Write(files, wanted)
	if err != nil {
		t.Fatal(err)
	}
	return files.With(changes)
}

func TestListingChangesOneLine(t *testing.T) {
	for _, c := range []struct{ before, listed, unlisted string }{
		{"# ours\nresources:\n- a.yaml   # first\n\n# last\nlabels: []\n", "# ours\nresources:\n- a.yaml   # first\n- shop\n\n# last\nlabels: []\n", ""},
		{"resources:\r\n    - 'a'\r\n", "resources:\r\n    - 'a'\r\n    - shop\r\n", ""},
		{"kind: Kustomization\nresources: [] # none\n", "kind: Kustomization\nresources: # none\n  - shop\n", ""},
		{"kind: Kustomization", "kind: Kustomization\nresources:\n  - shop\n", "kind: Kustomization\nresources: []\n"},
		{"resources:\nkind: Kustomization\n", "resources:\n  - shop\nkind: Kustomization\n", "resources: []\nkind: Kustomization\n"},
		{"resources: [a, b] # two\n", "resources: [a, b, shop] # two\n", ""},
		{"resources: [\n    é, # one\n    b,\n]\n\nlabels:   []\n---\nmore: 1\n", "resources: [\n    é, # one\n    b, shop,\n]\n\nlabels:   []\n---\nmore: 1\n", ""},
		{"{\n  \"resources\": [\"é\", \"b\"]\n}\n", "{\n  \"resources\": [\"é\", \"b\", \"shop\"]\n}\n", ""},
		{"resources: [shop, b]\n\nlabels:   []\n", "resources: [shop, b]\n\nlabels:   []\n", "resources: [b]\n\nlabels:   []\n"},
		{"resources: ~ # none\n", "resources: # none\n  - shop\n", "resources: [] # none\n"},
		{"resources:\n  - ./shop/\n  - b\n", "resources:\n  - ./shop/\n  - b\n", "resources:\n  - b\n"},
	} {
		if c.unlisted == "" {
			c.unlisted = c.before
		}
		listed, err := relist([]byte(c.before), "shop", true)
		unlisted, errAfter := relist(listed, "shop", false)
		if string(listed) != c.listed || string(unlisted) != c.unlisted || err != nil || errAfter != nil {
			t.Errorf("%q became %q and then %q (%v, %v)", c.before, listed, unlisted, err, errAfter)
		}
	}
}

func TestWritingIsRepeatableAndLeavesOthersAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		folder := Folder{Parent: rapid.SampledFrom([]string{".", "apps", "a b/c"}).Draw(t, "parent"), Stack: rapid.SampledFrom([]string{"shop", "123", "no", "1e3"}).Draw(t, "stack"), Namespace: "ns"}
		in := func(name string) string { return Clean(folder.Parent + "/" + name) }
		before := filesOf("README.md", "theirs", in("shopping/kustomization.yaml"), "resources: []", in(folder.Stack+"/notes.txt"), "theirs")
		parent := rapid.SampledFrom([]string{
			"", "\ufeffresources:\n- shopping\n", "---\nresources:\n  - shopping\n...\n", "{resources: [shopping]}", "resources:\n  -\n    shopping\n", "bases: [shopping]",
			"x: &list [shopping]\nresources: *list\n", "resources: [\n  shopping, # one\n]\n", "resources:\n- >-\n  shopping\n",
		}).Draw(t, "kustomization")
		if parent != "" {
			before[in("kustomization.yaml")] = []byte(parent)
		}
		files := before
		for i := range rapid.IntRange(1, 3).Draw(t, "writes") {
			wanted := Files{}
			for _, name := range rapid.SliceOfN(rapid.SampledFrom([]string{"a.yaml", "b.yaml", AnswersFile}), 1, 3).Draw(t, "names") {
				wanted[name] = fmt.Appendln(nil, "content", i)
			}
			files = written(t, folder, files, wanted)
			read, _ := folder.Read(files)
			again, _ := folder.Write(files, wanted)
			if _, err := folder.Trace(files, folder.Parent); err != nil || len(again) > 0 || !maps.EqualFunc(read, wanted, slices.Equal) {
				t.Fatalf("after writing %q: %q, %v", wanted, files, err)
			}
		}
		files = written(t, folder, files, nil)
		if parent != "" {
			if k, _ := files.readKustomization(in("kustomization.yaml")); !slices.Equal(k.entries(), []string{"shopping"}) {
				t.Fatalf("the parent is left as %q", files[in("kustomization.yaml")])
			}
			files[in("kustomization.yaml")] = []byte(parent)
		}
		if !maps.EqualFunc(files, before, slices.Equal) {
			t.Fatalf("%q is left of %q", files, before)
		}
	})
}

func TestAnEmptyParentOutlastsTheFolder(t *testing.T) {
	files := written(t, shop, written(t, shop, nil, filesOf("a.yaml", "a")), nil)
	if len(files) != 1 || !strings.HasSuffix(string(files["apps/kustomization.yaml"]), "resources: []\n") {
		t.Fatalf("left: %q", files)
	}
}

func TestNoListHidesASubmodule(t *testing.T) {
	if files := written(t, shop, Files{".gitmodules": nil, "apps/theirs": nil}, filesOf("a.yaml", "a")); files.has("apps/kustomization.yaml") {
		t.Fatalf("written: %q", files)
	}
}

func TestTrace(t *testing.T) {
	const namespace = "kind: ConfigMap\n---\nkind: Namespace\nmetadata: {name: shop}\n"
	elsewhere := shop
	elsewhere.Namespace = "other"
	for name, c := range map[string]struct {
		root    string
		files   Files
		refusal string
		defines bool
	}{
		"the path itself, still empty": {root: "apps"},
		"found by Flux's own search":   {root: ".", files: filesOf("apps/other.yaml", namespace), defines: true},
		"through a neighbour's list":   {root: "prod", files: filesOf("prod/kustomization.yaml", "resources: [../apps, ../prod]", "stage/ns.yaml", namespace)},
		"another path":                 {root: "infra", files: filesOf("infra/a.yaml", ""), refusal: ErrUncovered.Error()},
		"a path that starts alike":     {root: "app", refusal: ErrUncovered.Error()},
		"a list that leaves it out":    {root: ".", files: filesOf("kustomization.yaml", "resources: [infra]"), refusal: ErrUncovered.Error()},
		"another namespace":            {root: "apps", files: filesOf("apps/kustomization.yaml", "namespace: team"), refusal: "to the namespace team"},
		"a prefix for others only":     {root: ".", files: filesOf("infra/kustomization.yaml", "namePrefix: x-")},
		"a broken parent":              {root: "apps", files: filesOf("apps/kustomization.yaml", "resources: {"), refusal: "apps/kustomization.yaml in the repository cannot be read"},
		"a list in capitals":           {root: "apps", files: filesOf("apps/kustomization.yaml", "Resources: [theirs]"), refusal: "write Resources as resources"},
		"a parent that is a link":      {root: "apps", files: Files{"apps/kustomization.yaml": nil}, refusal: "no plain file"},
		"a path that is a link":        {root: ".", files: Files{"apps": nil}, refusal: "no folder"},
		"someone else's folder":        {root: "apps", files: filesOf("apps/shop/web.yaml", "kind: Pod"), refusal: "is not that of this stack"},
		"a namesake's folder":          {root: "apps", files: written(t, elsewhere, nil, filesOf("a.yaml", "")), refusal: "is not that of this stack"},
	} {
		defines, err := shop.Trace(c.files, c.root)
		if defines != c.defines || (err == nil) != (c.refusal == "") || !strings.Contains(errors.Join(err, errors.New("")).Error(), c.refusal) {
			t.Errorf("%s: got %v, %v", name, defines, err)
		}
	}
}
