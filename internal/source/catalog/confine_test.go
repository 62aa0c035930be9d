package catalog

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tutti/internal/source/composefile"
	"tutti/internal/stack"
)

func TestAnAppReadsNothingOutsideItsFolder(t *testing.T) {
	web := func(keys string) string { return "services: {web: {image: nginx, " + keys + "}}\n" }
	for name, app := range map[string]files{
		"include":            {"compose.yaml": "include: [../../private/compose.yaml]"},
		"include's env_file": {"compose.yaml": "include: [{path: b.yaml, env_file: ROOT/private/env}]", "b.yaml": tiny},
		"include's folder":   {"compose.yaml": "include: [{path: b.yaml, project_directory: ROOT/private}]", "b.yaml": web("env_file: env")},
		"extends":            {"compose.yaml": web("extends: {file: ROOT/private/compose.yaml, service: other}")},
		"env_file":           {"compose.yaml": web("env_file: ../../private/env")},
		"optional env_file":  {"compose.yaml": web("env_file: [{path: ROOT/private/env, required: false}]")},
		"the kept copy":      {"compose.yaml": web("env_file: ../source/compose.yaml")},
		"label_file":         {"compose.yaml": web("label_file: ROOT/private/env")},
		"COMPOSE_ENV_FILES":  {"compose.yaml": web("env_file: $F"), ".env": "F=ROOT/private/env\nCOMPOSE_ENV_FILES=ROOT/private/env"},
		"config":             {"compose.yaml": web("configs: [c]") + "configs: {c: {file: ROOT/private/env}}"},
		"secret":             {"compose.yaml": web("secrets: [c]") + "secrets: {c: {file: ~/env}}"},
		"build secret":       {"compose.yaml": web("build: {secrets: [c]}") + "secrets: {c: {file: '${PWD}/../../env'}}"},
		"secret's target":    {"compose.yaml": web("build: {secrets: [{source: c, target: 'c,type=file,src=ROOT/private/env'}]}") + "secrets: {c: {environment: A}}"},
		"sourceless secret":  {"compose.yaml": web("build: {secrets: [LEAK]}") + "secrets: {LEAK: {external: true}}"},
		"build context":      {"compose.yaml": web("build: ..")},
		"dockerfile":         {"compose.yaml": web("build: {dockerfile: ../Dockerfile}")},
		"further context":    {"compose.yaml": web("build: {additional_contexts: {x: ROOT/private}}")},
		"layout context":     {"compose.yaml": web("build: {additional_contexts: {x: 'oci-layout://ROOT/private'}}")},
		"seccomp":            {"compose.yaml": web("security_opt: ['seccomp=ROOT/private/env']")},
		"linked env_file":    {"compose.yaml": web("env_file: env"), "env": "->../../private/env"},
		"linked .env":        {"compose.yaml": tiny, ".env": "->ROOT/private/env", "x": "->ROOT/private/env"},
		"linked folder":      {"compose.yaml": web("volumes: [./data:/data]"), "data": "->ROOT/private"},
		"linked file":        {"compose.yaml": "->../../private/compose.yaml"},
		"chain of links":     {"compose.yaml": tiny, "a/b": "->..", "c": "->a/b/.."},
	} {
		t.Run(name, func(t *testing.T) {
			content := files{}
			for file, text := range app {
				content["app/"+file] = text
			}
			_, err := newShelf(t, content).try("app", nil, nil)
			refused(t, err, "outside")
			equal(t, "the error quotes the file", strings.Contains(err.Error(), "hush"), false)
		})
	}
	s := newShelf(t, files{"lone.yaml": web("env_file: shared.env"), "shared.env": "A=1", "needy.yaml": tiny + "x-tutti: {requires: [ROOT/private]}"})
	_, err := s.try("lone", nil, nil)
	refused(t, err, "give it a folder of its own")
	_, err = s.try("needy", nil, nil)
	refused(t, err, "cannot start a stack by its path")
}

func TestAnAppSeesNoVariableOfTheUsers(t *testing.T) {
	t.Setenv("LEAK", "hush")
	t.Setenv("COMPOSE_PROFILES", "extra")
	made := newShelf(t, files{"app/inner/env": "D=${LEAK}\nLEAK", "app/env": "->inner/env", "app/compose.yaml": `
		services:
		  web: {image: nginx, env_file: env, environment: [LEAK, 'A=${LEAK:-unset}', 'B=$HOME'], secrets: [s], build: {args: [LEAK]}}
		  extra: {image: nginx, profiles: [extra]}
		secrets: {s: {environment: LEAK}}`}).load("app", nil, nil)
	equal(t, "services", made.Names(), []string{"web"})
	web := made.Services["web"]
	equal(t, "values", environment(made, "web")["A"]+environment(made, "web")["B"]+environment(made, "web")["D"]+environment(made, "web")["LEAK"]+
		web.Files[0].Content+stack.Value(web.Compose.Build.Args["LEAK"]), "unset")
}

func TestABuildSecretDoesNotSteerDocker(t *testing.T) {
	s := newShelf(t, files{"app/.env": "PATH=./bin", "app/compose.yaml": "services: {web: {build: {secrets: [s]}}}\nsecrets: {s: {environment: PATH}}"})
	app, err := s.Find(t.Context(), "app")
	must(t, err)
	setup, err := app.Configure(s.instance(nil), nil)
	must(t, err)
	loaded, err := composefile.Load(t.Context(), setup.Options, composefile.Selection{})
	must(t, err)
	made, _, err := loaded.Stack()
	must(t, err)
	variable := made.Services["web"].BuildSecrets["s"].Environment
	equal(t, variable+" is tutti's", strings.HasPrefix(variable, "TUTTI_BUILD_SECRET_"), true)
	equal(t, "its value", loaded.Env[variable], "./bin")
}

func TestWhatNeedsConsent(t *testing.T) {
	for keys, want := range map[string]string{
		"volumes: [./data:/d, own:/o, /anonymous], ports: ['80:80'], cap_drop: [ALL], security_opt: [no-new-privileges], ipc: private": "",
		"x-tutti: {process: {command: ./run}}":                           "web runs as a host process, with all your rights: ./run",
		"provider: {type: mine}":                                         "provider command on this machine",
		"provider: {type: sh}":                                           "provider command on this machine",
		"provider: {type: bucket, options: {cloud: aws, profile: prod}}": "makes a bucket in your cloud account, with your credentials: aws prod",
		"privileged: true":                                               "privileged",
		"privileged: '${SAFE:-true}'":                                    "privileged",
		"cap_add: [SYS_ADMIN]":                                           "SYS_ADMIN",
		"security_opt: ['apparmor:unconfined']":                          "apparmor:unconfined",
		"devices: [/dev/fuse]":                                           "the device /dev/fuse",
		"device_cgroup_rules: ['a *:* rwm']":                             "devices",
		"gpus: all":                                                      "GPU",
		"deploy: {resources: {reservations: {devices: [{capabilities: [gpu]}]}}}": "devices",
		"network_mode: host":                                  "network_mode: host",
		"network_mode: 'container:db'":                        "container:db",
		"pid: host":                                           "pid: host",
		"ipc: host":                                           "ipc: host",
		"uts: host":                                           "uts: host",
		"userns_mode: host":                                   "userns_mode: host",
		"cgroup: host":                                        "cgroup: host",
		"use_api_socket: true":                                "Docker engine",
		"volumes_from: ['container:db']":                      "container:db",
		"volumes: ['/etc:/x:ro']":                             "outside the app, /etc, read-only",
		"volumes: ['../source:/x']":                           "outside the app",
		"volumes: ['${PWD}/../..:/x']":                        "outside the app",
		"volumes: ['./planted:/x']":                           "outside the app",
		"volumes: ['.:/w', './a/b:/x:ro']":                    "mounts ./a/b, which the app can replace with a link",
		"volumes: ['.:/w'], configs: [own]":                   "mounts ./compose.yaml, which the app can replace",
		"volumes: ['.:/w:ro', './a:/x', './a:/y', './ab:/z']": "",
		"volumes: [bound:/x]":                                 "outside the app, /etc",
		"volumes: [theirs:/x]":                                "theirs, which is not its own",
		"networks: [edge]":                                    "network host",
		"pre_start: [{command: x, privileged: true}]":         "privileged",
		"post_start: [{command: x, privileged: true}]":        "privileged",
		"build: {ssh: [default]}":                             "SSH",
		"build: .":                                            "replaces the image nginx",
		"x-tutti: {environment: {A: '{{db.password}}'}}":      "credentials of db of the stack shop",
	} {
		uses := ""
		if strings.Contains(keys, "{{db") {
			uses = ", uses: {db: {stack: shop}}"
		}
		s := newShelf(t, files{"../home/apps/one/work/planted": "->/etc", "app/compose.yaml": "services: {web: {image: nginx, " + keys + `}}
			volumes: {own: {name: shop_data}, theirs: {external: true}, bound: {driver_opts: {type: none, o: bind, device: /etc}}}
			configs: {own: {file: compose.yaml}}
			networks: {edge: {external: true, name: host}}
			x-tutti: {providers: {mine: {command: ./provide}}` + uses + "}"})
		made := s.load("app", nil, nil)
		var list []string
		for _, privilege := range made.App.Unapproved {
			list = append(list, privilege.String())
		}
		if got := strings.Join(list, "\n"); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", keys, got, want)
		}
		equal(t, keys+", asked again", len(s.load("app", made.App, nil).App.Unapproved), 0)
	}
}

func TestInstancesShareNoName(t *testing.T) {
	web := newShelf(t, files{"app.yaml": "name: fixed\nservices: {web: {image: nginx, container_name: front, volumes: [data:/d]}}\nvolumes: {data: {name: shop_data}}\nnetworks: {default: {name: shop}}"}).
		load("app", nil, nil).Services["web"]
	equal(t, "names", []string{web.Compose.ContainerName, web.Compose.Networks["default"].Aliases[0], web.Volumes["data"].Name, web.Networks["default"].Name}, []string{"", "front", "one_data", "one_default"})

	built := newShelf(t, files{"app/compose.yaml": "services: {web: {image: shop, build: .}, worker: {image: shop}}"}).load("app", nil, nil).Services
	equal(t, "images", []string{built["web"].Image, built["worker"].Image, built["web"].Compose.Build.Tags[0]}, []string{"one-web", "one-web", "shop"})

	volumeOf := func(name, key string) string {
		s := newShelf(t, files{"app.yaml": "services: {web: {image: nginx, volumes: ['" + key + ":/d']}}\nvolumes: {" + key + ": {}}"})
		s.name = name
		return s.load("app", nil, nil).Services["web"].Volumes[key].Name
	}
	equal(t, "names that run together", []string{volumeOf("wiki", "db_data"), volumeOf("wiki_db", "data")}, []string{"wiki_db_data", "wiki.db_data"})
}

func TestAValueStaysText(t *testing.T) {
	scripts := []string{
		`printf %s ${V}`, `printf %s "${V}"`, `printf %s '${V}'`, `printf %s ""${V}''`, `x="$$(printf %s. ${V})"; printf %s "$${x%.}"`,
		"# it's ${V}\nprintf %s ${V}", `sh -c 'printf %s ${V}'`, `sh -ec "printf %s \"${V}\""`, `sh -c "printf %s '${V}'"`, "x=`printf %s. ${V}`; printf %s \"$${x%.}\"",
		"x=$$(cat <<a\n${V}.\na\n); printf %s \"$${x%.}\"", "x=$$(cat <<'a'\n${V}.\na\n); printf %s \"$${x%.}\"",
	}
	file := `services:
	  web:
	    image: nginx
	    command: echo ${V} "${V}"
	    healthcheck: {test: [CMD-SHELL, 'printf %s ${V}']}
	    environment: {A: '${V}', B: '${NONE:-${V}}'}
	    x-tutti: {endpoints: {http: {port: 80}}, environment: {C: '{${V}', D: '${V}{{web.url}}'}}
	`
	for i, script := range scripts {
		file += "  s" + string(rune('a'+i)) + ":\n    x-tutti: {process: true}\n    command: |\n      " + strings.ReplaceAll(script, "\n", "\n      ") + "\n"
	}
	s, dir := newShelf(t, files{"app.yaml": file}), t.TempDir()
	pieces := rapid.SampledFrom([]string{"$V", "${NONE:?}", "$$", "{{web.url}}", "{", "}}", "'", `"`, `\`, "`", "$(touch x)", "; touch x", "\n", "\na: b", " ", "#", "*", "é", "b", ")", "~"})
	rapid.Check(t, func(rt *rapid.T) {
		value := strings.Join(rapid.SliceOfN(pieces, 1, 5).Draw(rt, "value"), "")
		made, err := s.try("app", nil, map[string]string{"V": value})
		must(rt, err)
		web := made.Services["web"]
		equal(rt, "environment", environment(made, "web"), map[string]string{"A": value, "B": value})
		equal(rt, "references", web.Tutti.Environment, map[string]stack.Template{"C": {{Text: "{" + value}}, "D": {{Text: value}, {Name: "web", Path: "url"}}})
		equal(rt, "words", []string(web.Compose.Command), []string{"echo", value, value})
		script := web.Compose.HealthCheck.Test[1]
		if name := rapid.SampledFrom(made.Names()).Draw(rt, "service"); name != "web" {
			script = made.Services[name].Tutti.Process.Command[2]
		}
		shell := exec.Command("/bin/sh", "-c", script)
		shell.Dir = dir
		out, _ := shell.CombinedOutput()
		equal(rt, script, string(out), value)
		_, err = os.Stat(filepath.Join(dir, "x"))
		equal(rt, "nothing else has run", err != nil, true)
	})

	s.write(files{"chooser.yaml": "services: {db: {provider: {type: postgres}}, web: {image: nginx, x-tutti: {environment: {A: '{{db.${V}}}'}}}}"})
	_, err := s.try("chooser", nil, map[string]string{"V": "password"})
	refused(t, err, "an input cannot be part of a reference")
}

func TestAValueStaysTextHoweverTheShellIsStarted(t *testing.T) {
	const value = `$HOME; echo "it's" $(echo run)`
	for _, keys := range []string{
		`entrypoint: [sh, -c], command: ['printf %s ${V}']`,
		`entrypoint: /bin/sh -ec, command: ['printf %s "${V}"']`,
		`entrypoint: sh, command: [-c, 'printf %s ${V}']`,
		`entrypoint: [sh, -c], command: '"printf %s ${V}"'`,
		`entrypoint: [sh], command: "-c 'printf %s ${V}'"`,
		`entrypoint: [sh, -c, 'printf %s "$$0"'], command: ['${V}']`,
		`entrypoint: [printf, '%s'], command: ['${V}']`,
		`command: [sh, -eu, -o, noglob, -c, 'printf %s ${V}']`,
		`command: [sh, -ce, 'printf %s ${V}']`,
		`command: [sh, -c, --, 'printf %s ${V}']`,
		`command: "sh -euo noglob -c 'printf %s ${V}'"`,
	} {
		web := newShelf(t, files{"app.yaml": "services: {web: {image: nginx, " + keys + "}}"}).load("app", nil, map[string]string{"V": value}).Services["web"].Compose
		words := slices.Concat(web.Entrypoint, web.Command)
		if out, _ := exec.Command(words[0], words[1:]...).CombinedOutput(); string(out) != value {
			t.Errorf("%s: %q printed %q", keys, words, out)
		}
	}
}
