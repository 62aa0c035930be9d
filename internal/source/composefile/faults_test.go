package composefile

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var placeOfFault = regexp.MustCompile(`(?m)^\S+:\d+`)

func faultPlaces(t failer, err error) string {
	return strings.Join(placeOfFault.FindAllString(inputMessage(t, err), -1), " ")
}

func TestAllFaultsAreReportedAtOnce(t *testing.T) {
	enter(t, files{
		"compose.yaml": `include: [broken.yaml, other.yaml]
services:
  web:
    imgae: nginx
    restart: allways
    ports: [80:abc, 81, 82:def]
    depends_on: [nowhere]
    user: ${WHO:?}
    user: root
    env_file: [no.env, bad.env]
    secrets: [key]
  api:
    volumes: [data:/d]
    mem_limit: lots
    x-tutti: {job: allways, ready_timeout: 0s, ready: {log: "("}}
secrets: {key: {file: no.txt}}
`,
		"broken.yaml": "services: [\n", "other.yaml": "services:\n  db: {image: a, cpus: many}\n", "bad.env": "A B=1\nC=2\nD E=hunter2\n",
	})
	_, err := Load(t.Context(), Options{ToRun: true}, Selection{})
	// The include that cannot be read may be where the service and the volume are defined.
	const lines = "compose.yaml:4 compose.yaml:5 compose.yaml:6 compose.yaml:6 %scompose.yaml:8 compose.yaml:9 compose.yaml:10 compose.yaml:12 %s" +
		"compose.yaml:14 compose.yaml:15 compose.yaml:15 compose.yaml:15 compose.yaml:16 %sother.yaml:2 bad.env:1 bad.env:3"
	equal(t, "places", faultPlaces(t, err), fmt.Sprintf(lines, "", "", "broken.yaml:1 "))
	equal(t, "a value of an env file is shown", strings.Contains(err.Error(), "hunter2"), false)

	write(t, files{"broken.yaml": "services: {}\n"})
	_, err = Load(t.Context(), Options{ToRun: true}, Selection{})
	equal(t, "places", faultPlaces(t, err), fmt.Sprintf(lines, "compose.yaml:7 ", "compose.yaml:13 ", ""))
}

func TestAFaultHasNoFollowOn(t *testing.T) {
	const user = "  user: {image: a, depends_on: [web]}\n"
	for name, c := range map[string]struct{ file, line string }{
		"misspelt section":    {web + "    volumes: [data:/d]\nvolumse: {data: }\n", "5"},
		"service at the top":  {"web: {image: a}\nservices:\n" + user, "1"},
		"empty service":       {"services:\n  web:\n" + user, "2"},
		"second section":      {"services:\n" + user + "services:\n  web: {image: a}\n", "3"},
		"base's image":        {"services:\n  web:\n    image: ${A:?}\n  b: {extends: web}\n  c: {extends: b}\n", "3"},
		"base":                {"services:\n  web: {extends: nothing}\n  b: {extends: web}\n", "2"},
		"anchor":              {"x-a: &a {imgae: a}\nservices:\n  a: *a\n  b: {<<: *a}\n", "1"},
		"misplaced process":   {"services:\n  web:\n    command: echo (a)\n    process: true\n", "4"},
		"command":             {"services:\n  web:\n    command: ${A:?}\n    x-tutti: {process: true}\n", "3"},
		"required key":        {web + "    ports: [{targt: 80}]\n    x-tutti: {ready: {tcp: true}}\n", "4"},
		"secret's source":     {web + "    secrets: [s]\nsecrets:\n  s: {name: a, fiel: b}\n", "6"},
		"endpoint":            {extension + "endpoints: {http: {prot: 1}}\n  b: {image: a, x-tutti: {environment: {A: '{{web.http.url}}'}}}\n", "5"},
		"provider":            {"services:\n  db: {provider: {tpye: redis}}\n  b: {image: a, x-tutti: {environment: {A: '{{db.url}}'}}}\n", "2"},
		"check of dependency": {process + "      ready: {lgo: a}\n  b: {image: a, depends_on: {web: {condition: service_healthy}}}\n", "6"},
		"mount's source":      {web + "    volumes: [{type: bind, sorce: ./a, target: /a}]\n", "4"},
		"two links":           {web + "    links: [a, 'a:b']\n", "4"},
		"limit":               {web + "    cpus: 1\n    deploy: {resources: {limits: {cpsu: 1}}}\n", "5"},
	} {
		t.Run(name, func(t *testing.T) {
			enter(t, only(c.file))
			_, err := Load(t.Context(), Options{ToRun: true}, Selection{})
			if places := faultPlaces(t, err); places != "compose.yaml:"+c.line {
				t.Fatalf("want only line %s:\n%v", c.line, err)
			}
		})
	}
}

func TestFaultsDoNotHideEachOther(t *testing.T) {
	fields := [][2]string{
		{"restart: always", "restart: allways"}, {"ports: [80]", "ports: [80:abc]"}, {"user: a", "user: ${A:?}"}, {"mem_limit: 1g", "mem_limit: lots"},
		{"labels: {a: b}", "lables: {a: b}"}, {"cap_add: [a]", "cap_add: 1"}, {"depends_on: []", "depends_on: [nowhere]"}, {"volumes: [./a:/a]", "volumes: [data:/a]"},
		{"init: true", "init: maybe"}, {"env_file: []", "env_file: no.env"}, {"x-tutti: {job: once}", "x-tutti: {job: twice}"}, {"healthcheck: {test: a}", "healthcheck: {test: [a]}"},
	}
	dir := enter(t, nil)
	rapid.Check(t, func(rt *rapid.T) {
		lines, want := []string{"services:"}, []string{}
		for i := range rapid.IntRange(1, 3).Draw(rt, "services") {
			lines = append(lines, fmt.Sprintf("  s%d:", i), "    image: a")
			for _, field := range rapid.SliceOfDistinct(rapid.SampledFrom(fields), rapid.ID).Draw(rt, "fields") {
				form := rapid.IntRange(0, 1).Draw(rt, "faulty")
				if lines = append(lines, "    "+field[form]); form == 1 {
					want = append(want, fmt.Sprintf("(stdin):%d", len(lines)))
				}
			}
		}
		_, err := loadStack(t, Options{Dir: dir, Files: []string{"-"}, Stdin: strings.NewReader(strings.Join(lines, "\n"))}, Selection{})
		if len(want) == 0 {
			must(rt, err)
			return
		}
		equal(rt, "places in\n"+strings.Join(lines, "\n"), faultPlaces(rt, err), strings.Join(want, " "))
	})
}

func TestAReportIsBounded(t *testing.T) {
	file := "services:\n"
	for i := range maxFaults + 1 {
		file += fmt.Sprintf("  s%d: {image: a, prots: []}\n", i)
	}
	enter(t, only(file))
	_, err := Load(t.Context(), Options{}, Selection{})
	equal(t, "faults", len(strings.Fields(faultPlaces(t, err))), maxFaults)
	equal(t, "it says so", strings.HasSuffix(err.Error(), "there may be more errors; fix these to see them"), true)
}

func TestAnErrorIsReportedInAFileThatUsesAnotherStack(t *testing.T) {
	enter(t, files{"compose.yaml": web + "    imgae: a\nx-tutti: {requires: [./other]}", "other/compose.yaml": web})
	_, err := Load(t.Context(), Options{ToRun: true}, Selection{})
	equal(t, "the error's place", strings.HasPrefix(inputMessage(t, err), "compose.yaml:4: "), true)
}
