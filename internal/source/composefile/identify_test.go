package composefile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestIdentify(t *testing.T) {
	type found struct {
		name, dir, files, envFiles, separator string
		explicit                              bool
	}
	cases := []struct {
		name    string
		project files
		from    string
		options Options
		want    found
	}{
		{"the folder names it", only(web), ".", Options{}, found{"shop", ".", "compose.yaml", "", "-", false}},
		{"from below, with an override and .env",
			files{"docker-compose.yml": "name: ${N}\n", "compose.override.yaml": web, ".env": "N=My.Shop", "a/b/c": ""}, "a/b", Options{},
			found{"myshop", ".", "docker-compose.yml compose.override.yaml", "", "-", false}},
		{"the last name wins", files{"a/a.yaml": "name: a", "b.yaml": "name: b\n---\nname: c"}, ".", Options{Files: []string{"a/a.yaml", "b.yaml"}},
			found{"c", "a", "a/a.yaml b.yaml", "", "-", false}},
		{"variables in .env",
			files{".env": "COMPOSE_FILE=a/a.yaml,b.yaml\nCOMPOSE_PATH_SEPARATOR=,\nCOMPOSE_COMPATIBILITY=1", "a/.env": "COMPOSE_PROJECT_NAME=x", "a/a.yaml": "", "b.yaml": ""},
			".", Options{}, found{"x", "a", "a/a.yaml b.yaml", "", "_", true}},
		{"the environment beats .env", files{"compose.yaml": web, ".env": "COMPOSE_PROJECT_NAME=x"}, ".", Options{Environ: []string{"COMPOSE_PROJECT_NAME=y"}},
			found{"y", ".", "compose.yaml", "", "-", true}},
		{"named env files replace .env", files{"compose.yaml": "name: ${A}${B}", ".env": "B=no", "a.env": "A=a"}, ".", Options{Environ: []string{"COMPOSE_ENV_FILES=a.env"}},
			found{"a", ".", "compose.yaml", "a.env", "-", false}},
		{".env turned off", files{"compose.yaml": web, ".env": "!"}, ".", Options{Environ: []string{"COMPOSE_DISABLE_ENV_FILE=1"}},
			found{"shop", ".", "compose.yaml", "", "-", false}},
		{"a project folder", files{"a/compose.yaml": web}, ".", Options{Dir: "a"}, found{"a", "a", "a/compose.yaml", "", "-", false}},
		{"an explicit name parses nothing", only("\t["), ".", Options{Name: "x"}, found{"x", ".", "compose.yaml", "", "-", true}},
		{"an explicit name needs no file", nil, ".", Options{Name: "x"}, found{"x", "", "", "", "-", true}},
		{"standard input", nil, ".", Options{Files: []string{"-"}, Stdin: strings.NewReader("name: x")}, found{"x", ".", "-", "", "-", false}},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			dir := enter(t, c.project)
			t.Chdir(c.from)
			id, err := Identify(c.options)
			must(t, err)
			short := func(paths ...string) string {
				return strings.NewReplacer(dir+"/", "", dir, ".").Replace(strings.Join(paths, " "))
			}
			equal(t, "identity", found{id.Name, short(id.Dir), short(id.Files...), short(id.EnvFiles...), id.Separator, id.Explicit}, c.want)
			equal(t, "COMPOSE_PROJECT_NAME", id.Env["COMPOSE_PROJECT_NAME"], c.want.name)
		})
	}
}

func TestIdentifyErrors(t *testing.T) {
	enter(t, files{"a/b": ""})
	for want, options := range map[string]Options{
		ErrNoFile.Error(): {},
		"no.yaml: no such file; create it, or correct the path":                                                     {Files: []string{"no.yaml"}},
		"no.yaml (from COMPOSE_FILE): no such file; create it, or correct the path":                                 {Environ: []string{"COMPOSE_FILE=no.yaml"}},
		"no.env: no such file; create it, or correct the path":                                                      {EnvFiles: []string{"no.env"}},
		"a: it is a folder; name a file":                                                                            {Files: []string{"a"}},
		`"My Shop" cannot name a project; use lowercase letters, digits, - and _, and start with a letter or digit`: {Name: "My Shop"},
	} {
		_, err := Identify(options)
		equal(t, "message", inputMessage(t, err), want)
	}
	_, err := Load(t.Context(), Options{Name: "x"}, Selection{})
	equal(t, "Load with a name and no file gives ErrNoFile", errors.Is(err, ErrNoFile), true)
}

func TestBrokenFileIsStillFound(t *testing.T) {
	dir := enter(t, only("\t["))
	id, err := Identify(Options{})
	equal(t, "message", inputMessage(t, err), "compose.yaml:1: this line is indented with a tab, which YAML does not allow; use spaces\n  1 |  [")
	equal(t, "folder and files", append(id.Files, id.Dir), []string{filepath.Join(dir, "compose.yaml"), dir})
}

func TestWarningsAreCollectedOnce(t *testing.T) {
	enter(t, files{"compose.yaml": "version: '3'\n" + web + "    user: $A\n    hostname: $A\n    depends_on: {db: {condition: service_started, required: false}}\n", "compose.yml": "", ".env": "\nB=$C"})
	l, err := Load(t.Context(), Options{}, Selection{})
	must(t, err)
	equal(t, "warnings", l.Warnings, []string{
		`.env:2: The "C" variable is not set. Defaulting to a blank string.`,
		"compose.yml is ignored, since compose.yaml is there too",
		`compose.yaml:6: The "A" variable is not set. Defaulting to a blank string.`,
		"compose.yaml:1: `version` is obsolete and ignored; remove it",
		`compose.yaml:7: services.web.depends_on: the optional dependency "db" is ignored, as no service has that name`,
	})
}

func TestTheProcessEnvironmentIsNotUsed(t *testing.T) {
	enter(t, only(web+"    environment: [PATH]\n"))
	equal(t, "PATH is set here", os.Getenv("PATH") != "", true)
	equal(t, "environment", environmentOf(mustStack(t).Services["web"]), map[string]string{})
}
