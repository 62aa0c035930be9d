package composefile

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tutti/internal/stack"
)

func TestAProcfileKeepsItsCommandsHoweverItIsSaved(t *testing.T) {
	dir := enter(t, nil)
	rapid.Check(t, func(rt *rapid.T) {
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(rt, "form") }
		names := rapid.SliceOfNDistinct(rapid.StringMatching(`[a-wA-Z0-9_][a-zA-Z0-9_-]{0,5}`), 1, 4, rapid.ID).Draw(rt, "names")
		file, end, commands := pick("", "\ufeff"), pick("\n", "\r\n"), map[string]string{}
		for _, name := range names {
			commands[name] = rapid.StringMatching(`[!-~é]([ -~é\t]{0,20}[!-~])?`).Draw(rt, "command")
			file += pick("", end, "# old: command"+end, "  #"+end) + pick("", " ") + name + pick(":", ": ", " :\t") + commands[name] + pick("", " ") + end
		}
		write(rt, files{"Procfile": strings.TrimSuffix(file, pick("", end))})
		base := rapid.IntRange(1, 60000).Draw(rt, "PORT")
		s, err := loadStack(t, Options{Environ: []string{"PORT=" + strconv.Itoa(base)}}, Selection{})
		must(rt, err)
		equal(rt, "services", len(s.Services), len(names))
		for i, name := range names {
			want := stack.HostCommand{Command: []string{"/bin/sh", "-c", commands[name]}, WorkingDir: dir, Port: base + 100*i}
			equal(rt, name, *s.Services[name].Tutti.Process, want)
		}
	})
}

func TestAProcfileTakesDotEnvAsForemanDoes(t *testing.T) {
	enter(t, files{
		"Procfile": "release: migrate\nweb: serve\nworker: work\n",
		".env":     "PORT=3000\r\nA=pa$$w${rd\nexport B=\"two\\nlines \\$1 $x\" # note\nC='$HOME'\nD=$HOME/bin\nSHELLS=file\n",
	})
	l, err := Load(t.Context(), Options{Environ: []string{"PORT=4000", "SHELLS=shell", "HOME=/h"}}, Selection{})
	must(t, err)
	s, _, err := l.Stack()
	must(t, err)
	equal(t, "services", s.Names(), []string{"web", "worker"})
	equal(t, "variables", environmentOf(s.Services["worker"]),
		map[string]string{"PORT": "3100", "A": "pa$$w${rd", "B": "two\nlines $1 $x", "C": "$HOME", "D": "$HOME/bin", "SHELLS": "file"})
	equal(t, "the third replica's", s.Services["web"].ReplicaVariables(3), []string{"PORT=3002", "PS=web.3"})
	equal(t, "warnings", regexpPlaces(l.Warnings), ".env:2 .env:5")

	s, err = loadStack(t, Options{}, Selection{Services: []string{"release"}})
	must(t, err)
	equal(t, "release is a job", s.Services["release"].IsJob(), true)
}

func regexpPlaces(lines []string) string {
	return strings.Join(placeOfFault.FindAllString(strings.Join(lines, "\n"), -1), " ")
}

func TestWhereAProcessIsAwaited(t *testing.T) {
	for line, want := range map[string]string{
		"web: serve --port $PORT":               "http 5000 checked",
		"web: serve -p ${PORT:-3000}":           "http 5000 checked",
		"web: bin/rails server -p 3000":         "http 3000 checked",
		"web: gunicorn -b 0.0.0.0:8000 app":     "http 8000 checked",
		"web: PORT=3000 sh -c 'serve -p $PORT'": "http 3000 checked",
		"web: PORT=$PORT serve":                 "http 5000 checked",
		"api: PORT=81 serve $PORT":              "",
		"web: node index.js":                    "http 5000",
		"web: echo $PORT; serve # $PORT":        "http 5000",
		"cache: redis-server --port $PORT":      "tcp 5000 checked",
		"worker: work -p 6379 $PORTAL":          "",
	} {
		enter(t, files{"Procfile": line})
		got := ""
		for _, s := range mustStack(t).Services {
			for name, endpoint := range s.Tutti.Endpoints {
				got = fmt.Sprint(name, " ", endpoint.Port)
			}
			if s.Tutti.Ready != nil {
				got += " checked"
			}
		}
		equal(t, line, got, want)
	}
}

func TestFindingAProcfile(t *testing.T) {
	enter(t, files{"Procfile": "a: x", "Procfile.dev": "b: echo $HOME", "sub/Procfile": "c: x", "more.yaml": "services: {b: {restart: always}}"})
	equal(t, "alone", mustStack(t).Names(), []string{"a"})
	named := Options{Files: []string{"Procfile.dev", "more.yaml"}}
	s, err := loadStack(t, named, Selection{})
	must(t, err)
	equal(t, "overridden", s.Services["b"].Compose.Restart, "always")

	// What `config` prints means the same, and as a Compose file it comes first, even from above.
	for _, config := range []ConfigOptions{{}, {NoInterpolate: true}} {
		printed, _, err := Config(t.Context(), named, Selection{}, config)
		must(t, err)
		write(t, files{"compose.yaml": string(printed)})
		again, err := loadStack(t, Options{Cwd: "sub"}, Selection{})
		must(t, err)
		equal(t, "digest", again.Services["b"].Digest(), s.Services["b"].Digest())
	}
}

func TestErrorsInAProcfile(t *testing.T) {
	enter(t, files{"Procfile": "web: a\nweb: b\nworker\nclock:\nmy app: c\n"})
	_, err := Load(t.Context(), Options{}, Selection{})
	equal(t, "places", faultPlaces(t, err), "Procfile:2 Procfile:3 Procfile:4 Procfile:5")
	testErrors(t, []errorCase{
		{"empty", files{"Procfile": "# web: a\n"}, "Procfile: the file has no process; write one as in `web: npm start`", ""},
		{"port", files{"Procfile": "web: a", ".env": "PORT=http"}, `PORT is "http", which is no port; set it to a number from 1 to 65535, in .env or the environment`, ""},
		{"high port", files{"Procfile": "a: a\nb: b", ".env": "PORT=65500"}, "Procfile:2: b would get the port 65600, which is too high; set a lower PORT", "2 | b: b"},
	})
}
