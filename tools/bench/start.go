package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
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

var (
	goProgram = tool{[]string{"go"}, []string{"CGO_ENABLED=0"}}
	// cloudModules are paths that the binary's list of modules must have with those libraries, and lack without.
	cloudModules = []string{"github.com/aws/", "cloud.google.com/"}
	initTime     = regexp.MustCompile(`(?m)^init .* ([0-9.]+) ms clock`)
)

// startCase holds `tutti version` against the same source built without the clouds' libraries.
func startCase(ctx context.Context, _ bench) (benchCase, error) {
	if err := needPrograms("go"); err != nil {
		return benchCase{}, err
	}
	dir, err := os.MkdirTemp("", "tutti-bench")
	if err != nil {
		return benchCase{}, err
	}
	with, without := filepath.Join(dir, "with"), filepath.Join(dir, "without")
	overlay, err := overlayAgent(ctx, dir)
	if err == nil {
		err = buildTutti(ctx, with, true)
	}
	if err == nil {
		err = buildTutti(ctx, without, false, "-overlay", overlay)
	}
	if err != nil {
		os.RemoveAll(dir)
		return benchCase{}, err
	}
	const allowed = 0.003
	linked, bare := starts(with, without)
	return benchCase{
		rows:     []row{{"`tutti version`", milliseconds, nearPeer(allowed)}, {"its packages' initialisation", milliseconds, nearPeer(allowed)}},
		peerName: "without the clouds' libraries", tutti: linked, peer: bare,
		end: func(context.Context) error { return os.RemoveAll(dir) },
	}, nil
}

// overlayAgent writes the file that has `go build` take emptyAgent for the real one.
func overlayAgent(ctx context.Context, dir string) (path string, err error) {
	listed, _, err := goProgram.streams(ctx, "list", "-f", `{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}`, agentPackage)
	if err != nil {
		return "", err
	}
	files, stub := strings.Split(strings.TrimSpace(listed), "\n"), filepath.Join(dir, "agent.go")
	overlay := struct{ Replace map[string]string }{map[string]string{files[0]: stub}}
	for _, file := range files[1:] {
		overlay.Replace[file] = ""
	}
	encoded, err := json.Marshal(overlay)
	if err != nil {
		return "", err
	}
	path = filepath.Join(dir, "overlay.json")
	return path, errors.Join(os.WriteFile(stub, []byte(emptyAgent), 0o600), os.WriteFile(path, encoded, 0o600))
}

// buildTutti builds as `make build` does, and makes sure that the libraries are in or out.
func buildTutti(ctx context.Context, binary string, withClouds bool, flags ...string) error {
	if _, err := goProgram.output(ctx, slices.Concat([]string{"build", "-trimpath", "-o", binary}, flags, []string{"tutti/cmd/tutti"})...); err != nil {
		return err
	}
	modules, err := goProgram.output(ctx, "version", "-m", binary)
	for _, module := range cloudModules {
		if err == nil && strings.Contains(modules, module) != withClouds {
			err = fmt.Errorf("%s is no longer linked by %s alone", module, agentPackage)
		}
	}
	return err
}

// starts measures two binaries run by run in turn, since the machine's load drifts by more than they differ. The
// first contender of a round does that work, and leaves the other its figures.
func starts(binaries ...string) (first, second contender) {
	waiting := map[string][]float64{}
	contenderFor := func(binary string) contender {
		return func(ctx context.Context, _ *trial) (figures []float64, err error) {
			if waiting[binary] == nil {
				if waiting, err = fastestStarts(ctx, binaries); err != nil {
					return nil, err
				}
			}
			figures = waiting[binary]
			delete(waiting, binary)
			return figures, nil
		}
	}
	return contenderFor(binaries[0]), contenderFor(binaries[1])
}

// fastestStarts gives each binary's best times, since a start is the same work each time and noise only adds to it.
func fastestStarts(ctx context.Context, binaries []string) (map[string][]float64, error) {
	const runs = 100
	whole, initialising := map[string][]float64{}, map[string][]float64{}
	for range runs {
		for _, binary := range binaries {
			took, err := tool{args: []string{binary}}.time(ctx, "version")
			if err != nil {
				return nil, err
			}
			sum, err := initialisation(ctx, binary)
			if err != nil {
				return nil, err
			}
			whole[binary], initialising[binary] = append(whole[binary], took), append(initialising[binary], sum)
		}
	}
	best := map[string][]float64{}
	for _, binary := range binaries {
		best[binary] = []float64{slices.Min(whole[binary]), slices.Min(initialising[binary])}
	}
	return best, nil
}

// initialisation sums the seconds that a binary's packages take before main.
func initialisation(ctx context.Context, binary string) (sum float64, _ error) {
	_, trace, err := tool{[]string{binary}, []string{"GODEBUG=inittrace=1"}}.streams(ctx, "version")
	for _, match := range initTime.FindAllStringSubmatch(trace, -1) {
		ms, _ := strconv.ParseFloat(match[1], 64) // the runtime has printed a number
		sum += ms / 1000
	}
	if err == nil && sum == 0 {
		err = errors.New("GODEBUG=inittrace=1 has printed no times")
	}
	return sum, err
}
