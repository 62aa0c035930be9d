package main

import (
	"encoding/json"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// agentPackage is the only one that links the clouds' libraries, and emptyAgent stands in for it.
const (
	agentPackage = "tutti/internal/resource/cloud/agent"
	emptyAgent   = `package agent

import ("context"; "io")

func Serve(context.Context, io.Reader, io.Writer) error { return nil }
`
)

// startCase holds `tutti version` against the same source built without the clouds' libraries.
func startCase(setup *trial) benchCase {
	needPrograms("go")
	setup.env = append(setup.env, "CGO_ENABLED=0")
	binaries := []string{ours: buildTutti(setup, true), peer: buildTutti(setup, false, "-overlay", overlayAgent(setup))}
	// The two are run in turn, since the machine's load drifts by more than they differ. The first contender of a
	// round does that work, and leaves the other its figures.
	var waiting samples
	contenderFor := func(role int) contender {
		return func(t *trial) (figures []float64) {
			if waiting[role] == nil {
				waiting = fastestStarts(t, binaries)
			}
			figures, waiting[role] = waiting[role], nil
			return figures
		}
	}
	near := overPeer.atMost(0.003, "at most 3 ms more")
	return benchCase{
		rows:     []row{{"`tutti version`", milliseconds, near}, {"its packages' initialisation", milliseconds, near}},
		peerName: "without the clouds' libraries", tutti: contenderFor(ours), peer: contenderFor(peer),
	}
}

// overlayAgent writes the file that has `go build` take emptyAgent for the real one.
func overlayAgent(t *trial) string {
	files := strings.Split(t.run("go", "list", "-f", `{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}`, agentPackage), "\n")
	overlay := struct{ Replace map[string]string }{map[string]string{files[0]: t.write("agent.go", emptyAgent)}}
	for _, file := range files[1:] {
		overlay.Replace[file] = ""
	}
	return t.write("overlay.json", string(must(json.Marshal(overlay))))
}

// buildTutti builds as `make build` does, and makes sure that the libraries are in or out.
func buildTutti(t *trial, withClouds bool, flags ...string) string {
	built := filepath.Join(t.dir, "clouds-"+strconv.FormatBool(withClouds))
	t.run(slices.Concat([]string{"go", "build", "-trimpath", "-o", built}, flags, []string{"tutti/cmd/tutti"})...)
	modules := t.run("go", "version", "-m", built)
	for _, module := range []string{"github.com/aws/", "cloud.google.com/"} {
		expect(strings.Contains(modules, module) == withClouds, "%s is no longer linked by %s alone", module, agentPackage)
	}
	return built
}

// fastestStarts gives each binary's best times, since a start is the same work each time and noise only adds to it.
func fastestStarts(t *trial, binaries []string) samples {
	const runs, none = 100, math.MaxFloat64
	best := samples{ours: {none, none}, peer: {none, none}}
	for range runs {
		for role, built := range binaries {
			version := t.tool(built, "version")
			best[role] = []float64{min(best[role][0], version.time()), min(best[role][1], initialisation(version))}
		}
	}
	return best
}

var initTime = regexp.MustCompile(`(?m)^init .* ([0-9.]+) ms clock`)

// initialisation sums the seconds that a program's packages take before main.
func initialisation(program tool) (sum float64) {
	command := program.command()
	command.Env = append(command.Environ(), "GODEBUG=inittrace=1")
	for _, match := range initTime.FindAllStringSubmatch(string(must(command.CombinedOutput())), -1) {
		sum += must(strconv.ParseFloat(match[1], 64)) / 1000
	}
	expect(sum > 0, "GODEBUG=inittrace=1 has printed no times")
	return sum
}
