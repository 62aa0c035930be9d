package composefile

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tutti/internal/stack"
)

func shell(line string) []string { return []string{"/bin/sh", "-c", line} }

func TestHostCommand(t *testing.T) {
	cases := []struct {
		name, service, override string
		command                 []string
		dir                     string
	}{
		{"text as typed", `command: '(a) && b "$$C" $D', x-tutti: {process: true}`, "", shell(`(a) && b "$C" d`), "."},
		{"list", `command: [a, b c], x-tutti: {process: "${ON:-true}"}`, "", []string{"a", "b c"}, "."},
		{"entrypoint", `entrypoint: [a], command: [b], x-tutti: {process: true}`, "", []string{"a", "b"}, "."},
		{"entrypoint before text", `entrypoint: ["it's"], command: a | b, x-tutti: {process: true}`, "", shell(`'it'\''s' a | b`), "."},
		{"an image's entrypoint", `image: x, entrypoint: [a], command: (b), x-tutti: {process: true}`, "", shell("(b)"), "."},
		{"its own", `build: ., command: a, x-tutti: {process: {command: b, working_dir: api}}`, "", shell("b"), "api"},
		{"only a folder", `command: [a], x-tutti: {process: {working_dir: api}}`, "", []string{"a"}, "api"},
		{"an override replaces a list", `x-tutti: {process: {command: [a, b], working_dir: api}}`, "{command: [c]}", []string{"c"}, "api"},
		{"true over a mapping", `x-tutti: {process: {command: [a]}}`, "true", []string{"a"}, "."},
		{"false over a mapping", `image: x, x-tutti: {process: {command: [a]}}`, "false", nil, ""},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			project := only("services: {web: {" + c.service + "}}")
			if c.override != "" {
				project["compose.override.yaml"] = "services: {web: {x-tutti: {process: " + c.override + "}}}"
			}
			dir := enter(t, project)
			s := mustStack(t, "D=d").Services["web"]
			if c.command == nil {
				equal(t, "kind", s.Kind(), stack.Container)
				return
			}
			equal(t, "process", *s.Tutti.Process, stack.HostCommand{Command: c.command, WorkingDir: filepath.Join(dir, c.dir)})
			equal(t, "has an image or networks", s.Image != "" || s.Networks != nil, false)
		})
	}
}

func TestHooksOfAHostProcessRunAsTyped(t *testing.T) {
	enter(t, only(process+"    pre_start: [{command: a && b}]\n    post_start: [{command: (c)}]\n    pre_stop: [{command: [d]}]\n"))
	c := mustStack(t).Services["web"].Compose
	equal(t, "hooks", [][]string{c.PreStart[0].Command, c.PostStart[0].Command, c.PreStop[0].Command}, [][]string{shell("a && b"), shell("(c)"), {"d"}})
}

func TestIncludedProcessesRunInTheirOwnProject(t *testing.T) {
	dir := enter(t, files{
		"compose.yaml":     "include: [a/compose.yaml]\nservices: {late: {x-tutti: {process: true}}}",
		"a/compose.yaml":   "include: [b/compose.yaml]\n" + process + "  late: {image: x, command: a}",
		"a/b/compose.yaml": "services: {deep: {x-tutti: {process: {command: a, working_dir: src}}}}",
	})
	s := mustStack(t)
	for name, want := range map[string]string{"web": "a", "late": "a", "deep": "a/b/src"} {
		equal(t, name, s.Services[name].Tutti.Process.WorkingDir, filepath.Join(dir, want))
	}
}

func TestExtensionDefaults(t *testing.T) {
	type endpoints = map[string]stack.Endpoint
	cases := []struct {
		name, rest string
		want       stack.Extension
	}{
		{"empty", "\n", stack.Extension{}},
		{"variables", `{endpoints: {http: {port: "$N", publish: "${N}1"}}, ready: {tcp: "${YES}"}, eager: "${NO}", ready_timeout: "${N}s", job: once}`,
			stack.Extension{Endpoints: endpoints{"http": {Port: 80, Publish: 801, Protocol: stack.HTTP}}, Ready: &stack.Ready{TCP: true, Endpoint: "http"},
				Lazy: true, ReadyTimeout: 80 * time.Second, Job: stack.JobOnce}},
		{"protocols", `{endpoints: {http: {port_env: P, protocol: tcp}, db: {publish: 1}}, ready: {log: "^up"}}`,
			stack.Extension{Endpoints: endpoints{"http": {PortEnv: "P", Protocol: stack.TCP}, "db": {Publish: 1, Protocol: stack.TCP}}, Ready: &stack.Ready{Log: "^up"}}},
		{"the only TCP port", "ready: {http: /}\n    ports: [8080:80, 53:53/udp]\n    expose: [80/tcp, 60-61/udp]", stack.Extension{Ready: &stack.Ready{HTTP: "/", Port: 80}}},
		{"awaited by a service that is off", "\n  b: {image: x, profiles: [p], depends_on: {web: {condition: service_completed_successfully}}}", stack.Extension{Job: stack.JobAlways}},
		{"awaited, with its own mode", "job: on-change\n  b: {image: x, depends_on: {web: {condition: service_completed_successfully}}}", stack.Extension{Job: stack.JobOnChange}},
		{"another check in an override", "ready: {tcp: true}\n---\nservices: {web: {x-tutti: {ready: {log: up}}}}", stack.Extension{Ready: &stack.Ready{Log: "up"}}},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			enter(t, only(extension+c.rest))
			equal(t, "extension", mustStack(t, "N=80", "YES=true", "NO=false").Services["web"].Tutti, c.want)
		})
	}
}

func TestCheckReplicas(t *testing.T) {
	enter(t, only(process+"      endpoints: {http: {port: 80}}\n  free: {command: a, x-tutti: {process: true, endpoints: {http: {port: 80, port_env: P}}}}"))
	s := mustStack(t)
	must(t, s.Services["free"].WithReplicas(3).CheckReplicas())
	equal(t, "message", inputMessage(t, s.Services["web"].WithReplicas(3).CheckReplicas()),
		"services.web.x-tutti.endpoints.http.port: 3 replicas cannot all listen on port 80; use port_env, which hands each a free one")
}

// An editor sees the file before interpolation.
func TestSchemaTakesVariables(t *testing.T) {
	var file tree
	must(t, json.Unmarshal([]byte(`{"volumes": {}, "services": {"web": {"image": "x", "x-tutti": {
		"process": "${HOST}", "job": "$J", "eager": "false", "ready": {"http": "${P}"}, "endpoints": {"http": {"port": "${N:-80}"}}}}}}`), &file))
	must(t, writtenSchema.whole().Validate(file))
	treeAt(file, "services", "web", extensionKey)["job"] = "often"
	equal(t, "a plain wrong value is refused", writtenSchema.whole().Validate(file) != nil, true)
}

func FuzzExtension(f *testing.F) {
	for _, seed := range []string{
		"{process: true, endpoints: {http: {port_env: PORT, publish: 80}}, ready: {http: /}}",
		"{process: {command: [a], working_dir: ~}, ready: {log: a+}, ready_timeout: 1s, eager: no, job: once}",
		"{endpoints: {a: {port: '${P:-1}'}, b: {port: 2.0}}, ready: {tcp: true, endpoint: b}}",
		"&a {<<: {job: !reset x}, process: !override {command: ''}}",
	} {
		f.Add(seed)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, written string) {
		if strings.Contains(written, "\n") || strings.Contains(written, "\r") {
			t.Skip("would leave x-tutti, and could name any file")
		}
		file := web + "    command: a\n    x-tutti: " + written + "\n"
		s, err := loadStack(t, Options{Name: "shop", Dir: dir, Files: []string{"-"}, Stdin: strings.NewReader(file)}, Selection{})
		if err != nil {
			if message := inputMessage(t, err); !strings.HasPrefix(message, "(stdin):") {
				t.Fatalf("no place in %q", message)
			}
			return
		}
		x := s.Services["web"].Tutti
		if p := x.Process; p != nil && (len(p.Command) == 0 || !filepath.IsAbs(p.WorkingDir)) {
			t.Fatalf("process %+v", p)
		}
		for name, e := range x.Endpoints {
			if port := e.ContainerPort(); port < 1 || port > 65535 || e.Protocol != stack.TCP && e.Protocol != stack.HTTP {
				t.Fatalf("endpoint %s: %+v", name, e)
			}
		}
		if r := x.Ready; r != nil && r.Log == "" && x.Endpoints[r.Endpoint].Protocol == "" {
			t.Fatalf("ready %+v asks nothing", r)
		}
	})
}
