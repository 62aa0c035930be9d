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
	return benchCase{
		rows:     []row{{"`tutti version`", milliseconds, nearPeer(allowed)}, {"its packages' initialisation", milliseconds, nearPeer(allowed)}},
		peerName: "without the clouds' libraries", tutti: starts(with), peer: starts(without),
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

// starts gives the medians of many, since one takes less time than the machine's noise.
func starts(binary string) contender {
	const runs = 60
	plain, traced := tool{args: []string{binary}}, tool{[]string{binary}, []string{"GODEBUG=inittrace=1"}}
	return func(ctx context.Context, _ *trial) ([]float64, error) {
		var whole, initialising []float64
		for range runs {
			took, err := plain.time(ctx, "version")
			if err != nil {
				return nil, err
			}
			_, trace, err := traced.streams(ctx, "version")
			if err != nil {
				return nil, err
			}
			sum := 0.0
			for _, match := range initTime.FindAllStringSubmatch(trace, -1) {
				ms, _ := strconv.ParseFloat(match[1], 64) // the runtime has printed a number
				sum += ms / 1000
			}
			if sum == 0 {
				return nil, errors.New("GODEBUG=inittrace=1 has printed no times")
			}
			whole, initialising = append(whole, took), append(initialising, sum)
		}
		return []float64{median(whole), median(initialising)}, nil
	}
}
