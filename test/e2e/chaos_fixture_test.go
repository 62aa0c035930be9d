package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// holds reports whether a JSON value has all of an earlier one, since a later release may add fields.
func holds(now, earlier any) bool {
	switch earlier := earlier.(type) {
	case map[string]any:
		object, _ := now.(map[string]any)
		for key, value := range earlier {
			if !holds(object[key], value) {
				return false
			}
		}
		return object != nil
	case []any:
		list, _ := now.([]any)
		return slices.EqualFunc(list, earlier, holds)
	}
	return reflect.DeepEqual(now, earlier)
}

// documents reads a series of JSON values, or else takes the text as it is.
func documents(text string) (all []any) {
	for decoder := json.NewDecoder(strings.NewReader(text)); decoder.More(); {
		var value any
		if decoder.Decode(&value) != nil {
			return []any{text}
		}
		all = append(all, value)
	}
	return all
}

func TestChaosEarlierHomesOpenWhole(t *testing.T) {
	t.Parallel()
	archives, err := filepath.Glob("testdata/homes/*/home.tar.gz")
	must(t, err)
	equal(t, "there are fixtures", len(archives) > 0, true)
	for _, archive := range archives {
		t.Run(filepath.Base(filepath.Dir(archive)), func(t *testing.T) {
			t.Parallel()
			p := newProject(t)
			p.name, p.env = "fixture", append(p.env, "TZ=UTC")
			must(t, os.CopyFS(p.dir, os.DirFS("testdata/homes/project")))
			must(t, os.Mkdir(p.home, 0o700))
			archive, err := filepath.Abs(archive)
			must(t, err)
			p.other("tar", "-xzf", archive, "--no-same-owner", "-C", p.home)

			answers, err := filepath.Glob(filepath.Join(filepath.Dir(archive), "*.answer"))
			must(t, err)
			equal(t, "there are answers", len(answers) > 0, true)
			for _, path := range answers {
				data, err := os.ReadFile(path)
				must(t, err)
				question, earlier, _ := strings.Cut(string(data), "\n")
				if now := p.run(strings.Fields(question)...).omits("damaged"); earlier == "" || !holds(documents(now.stdout), documents(earlier)) {
					t.Errorf("want\n%s\n%s", earlier, now)
				}
			}

			p.start("events", "--since", "2000-01-01T00:00:00Z", "seed").awaitOutput(" die ")

			// Nothing is made or run again, and web is the same only with its provider's first result. The port may be taken.
			web := p.idsOf("web")
			p.run("up", "-d", "--yes", "--auto-ports")
			equal(t, "web", p.idsOf("web"), web)
			equal(t, "the job's log", strings.Count(p.run("logs", "seed").stdout, "seeded"), 1)
			p.run("rollback", "1")
			equal(t, "the version of the first revision", p.variable("web", "VERSION"), "1")
		})
	}
}
