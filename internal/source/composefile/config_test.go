package composefile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/cli"
	"pgregory.net/rapid"

	"tutti/internal/stack"
)

// tangled uses every way in which files combine.
var tangled = files{
	"compose.yaml": `name: ${NAME:-Shop}
include:
  - sub/compose.yaml
  - {path: [sub/deep/a.yaml, sub/deep/b.yaml], project_directory: base, env_file: base/vars.env}
  - sub/deep/c.yaml
x-first: &first {restart: always, labels: {a: b}, dns: [1.1.1.1, ""]}
x-second: &second {restart: "no", init: "${INIT:-true}"}
services:
  web:
    <<: [*first, *second]
    extends: {file: base/base.yaml, service: app}
    ports: ["80:80", "9000-9001:9000-9001/udp"]
    cap_add: !override [NET_ADMIN]
    env_file: [a.env, {path: absent.env, required: false}]
    label_file: labels
    environment: [UNSET, "DOLLAR=$$z", FROM_ENV]
    depends_on: {inc: {condition: service_started}, off: {condition: service_started, required: false}}
    scale: 2
    deploy: {resources: {limits: {cpus: "${CPUS:-0.5}", memory: 1g}}}
    secrets: [file, variable]
    configs: [{source: inline, target: /c, mode: 0440}]
    pre_start: [{command: echo hi, image: busybox}]
    x-develop: {watch: [{path: ., action: sync, target: /x, x-initialSync: true}]}
  twin: {extends: web, labels: {day: 2001-01-01}, ports: !reset []}
  off: {image: x, profiles: [p], volumes: [data:/data]}
  inc: {environment: {Z: 1}, ports: !reset []}
volumes: {data: , borrowed: {external: {name: other}}}
secrets: {file: {file: a.env}, variable: {environment: FROM_ENV}}
configs: {inline: {content: "a $${b} ${FROM_ENV}"}}
`,
	"compose.override.yaml": "services:\n  web: {dns: !reset null, ports: [81:81]}\n---\nservices:\n  web: {command: a \"b c\"}\n",
	".env":                  "FROM_ENV=e\n",
	"a.env":                 "A=1\nB=\"x\\n${A} y\"\nexport C='one\ntwo' # comment\nFROM_ENV\nD: e\n",
	"labels":                "l=${A:-q}\n",
	"sub/compose.yaml":      "include: [deep/c.yaml]\nservices:\n  inc: {build: ., image: 'i:${TAG}', ports: [1:1], volumes: [./d:/d], extends: {file: ../base/base.yaml, service: root}}\n",
	"sub/.env":              "TAG=7\n",
	"sub/deep/a.yaml":       "services: {a: {build: ./context, image: 'a${V}'}}\n",
	"sub/deep/b.yaml":       "services: {a: {volumes: [./x:/x]}}\n",
	"sub/deep/c.yaml":       "services: {c: {build: ./context, environment: [TAG]}}\n",
	"base/vars.env":         "V=v\n",
	"base/base.yaml":        "services:\n  root: {extends: {file: ../sub/deep/c.yaml, service: c}, cap_add: [ALL]}\n  app: {extends: root, image: app, volumes: [./b:/b], env_file: vars.env}\n",
}

// sameAsLibrary holds this package's way through compose-go's stages to compose-go's own.
func sameAsLibrary(t *testing.T, paths []string, config ConfigOptions) {
	t.Helper()
	restore := newReader(t.Context(), Options{}).collectWarnings()
	options, err := cli.NewProjectOptions(paths, cli.WithEnv([]string{"PWD=/"}), cli.WithDefaultConfigPath, cli.WithEnvFiles(), cli.WithDotEnv, cli.WithDiscardEnvFile,
		cli.WithNormalization(!config.NoNormalize), cli.WithResolvedPaths(!config.NoResolvePaths), cli.WithConsistency(!config.NoConsistency))
	must(t, err)
	project, libraryErr := options.LoadProject(t.Context())
	restore()

	got, _, err := Config(t.Context(), Options{Files: paths, Environ: []string{"PWD=/"}, AllResources: true}, Selection{}, config)
	if libraryErr != nil {
		t.Logf("both must refuse: %v", libraryErr)
		inputMessage(t, err)
		return
	}
	must(t, err)
	want, err := project.MarshalYAML()
	must(t, err)
	equal(t, "config", string(got), strings.ReplaceAll(string(inComposeOrder(want)), "$", "$$"))
}

func TestConfigIsTheLibrarys(t *testing.T) {
	enter(t, tangled)
	equal(t, "services", mustStack(t).Names(), []string{"a", "c", "inc", "twin", "web"})
	for _, config := range []ConfigOptions{{}, {NoNormalize: true}, {NoResolvePaths: true}} {
		sameAsLibrary(t, nil, config)
	}
}

func TestCorpusIsTheLibrarys(t *testing.T) {
	corpus := os.Getenv("TUTTI_CORPUS")
	if corpus == "" {
		t.Skip("set TUTTI_CORPUS to a folder of Compose projects")
	}
	count := 0
	must(t, filepath.WalkDir(corpus, func(file string, _ fs.DirEntry, err error) error {
		if ending := filepath.Ext(file); err != nil || ending != ".yaml" && ending != ".yml" {
			return err
		}
		count++
		t.Run(relative(corpus, file), func(t *testing.T) {
			sameAsLibrary(t, []string{file}, ConfigOptions{})
			sameAsLibrary(t, []string{file}, ConfigOptions{NoConsistency: true})
		})
		return nil
	}))
	equal(t, "found files", count > 0, true)
}

// sameAfterConfig loads what `config` printed, from another folder.
func sameAfterConfig(t *testing.T, f failer, environ ...string) {
	want, err := loadStack(t, Options{Environ: environ}, Selection{})
	must(f, err)
	printed, _, err := Config(t.Context(), Options{Environ: environ}, Selection{}, ConfigOptions{})
	must(f, err)
	got, err := loadStack(t, Options{Environ: environ, Files: []string{"-"}, Dir: "elsewhere", Stdin: bytes.NewReader(printed)}, Selection{})
	must(f, err)
	equal(f, "services", got.Names(), want.Names())
	for name, service := range want.Services {
		equal(f, name, stack.Diff(service, got.Services[name]), nil)
	}
}

func TestConfigLoadsAgain(t *testing.T) {
	enter(t, tangled)
	sameAfterConfig(t, t, "FROM_ENV=e")
}

func TestAnyTextSurvivesConfig(t *testing.T) {
	enter(t, only("include: [sub/compose.yaml]"))
	rapid.Check(t, func(rt *rapid.T) {
		value := rapid.StringMatching(`[a-z][ -~\né]{0,12}|true|null|0x1|1e3|~`).Draw(rt, "value")
		quoted, err := json.Marshal(strings.ReplaceAll(value, "$", "$$"))
		must(rt, err)
		image := rapid.SampledFrom([]string{"", "image: x, "}).Draw(rt, "image")
		write(rt, files{"sub/compose.yaml": fmt.Sprintf(`services:
  host: {%scommand: %[2]s, post_start: [{command: %[2]s}], x-tutti: {process: true, endpoints: {http: {port_env: P}}, ready: {http: /}}}
  web: {image: x, command: [%[2]s], environment: {A: %[2]s}, labels: {a: %[2]s}, configs: [c]}
configs: {c: {content: %[2]s}}`, image, quoted)})
		equal(rt, "command", mustStack(t).Services["host"].Tutti.Process.Command, shell(value))
		sameAfterConfig(t, rt)
	})
}

func TestConfigOutput(t *testing.T) {
	enter(t, only("services:\n  web: {image: 'nginx:${TAG}', environment: [TAG], network_mode: none, user: $$a, x-tutti: {job: '${JOB:-once}'}}\n"))
	pin := func(image string) (string, error) { return "sha256:" + digest(image), nil }
	cases := []struct {
		config ConfigOptions
		want   string
	}{
		{ConfigOptions{NoInterpolate: true, Format: "json"},
			`{"name":"shop","services":{"web":{"environment":["TAG"],"image":"nginx:${TAG}","network_mode":"none","user":"$$a","x-tutti":{"job":"${JOB:-once}"}}}}`},
		{ConfigOptions{Format: "json", ResolveDigest: pin},
			`{"name":"shop","services":{"web":{"command":null,"entrypoint":null,"environment":{"TAG":"1"},"image":"docker.io/library/nginx:1@sha256:` +
				digest("docker.io/library/nginx:1") + `","network_mode":"none","user":"$$a"}}}`},
	}
	for _, c := range cases {
		output, _, err := Config(t.Context(), Options{Environ: []string{"TAG=1"}}, Selection{}, c.config)
		must(t, err)
		var compact bytes.Buffer
		must(t, json.Compact(&compact, output))
		equal(t, "output", compact.String(), c.want)
	}
	_, _, err := Config(t.Context(), Options{}, Selection{}, ConfigOptions{Format: "yml"})
	equal(t, "format", inputMessage(t, err), `unknown format "yml"; did you mean "yaml"?`)
}

func TestVariables(t *testing.T) {
	enter(t, only("name: ${NAME:-shop}\n"+web+"    user: ${WHO:?}\n    ports: ['${PORT:-80}:80']\n    init: ${DEBUG:+true}\n"))
	variables, err := Variables(t.Context(), Options{})
	must(t, err)
	equal(t, "variables", variables, []Variable{
		{Name: "DEBUG", PresenceValue: "true"}, {Name: "NAME", DefaultValue: "shop"}, {Name: "PORT", DefaultValue: "80"}, {Name: "WHO", Required: true},
	})
}
