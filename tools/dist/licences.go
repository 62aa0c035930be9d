package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var licenceName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)([-_][\w-]+)?(\.(md|txt|bsd|mit))?$`)

// licences gathers the terms of all that is linked or embedded for a platform. A text that many share is given once.
func (r release) licences(p platform) ([]byte, error) {
	const format = `{{if .Standard}}Go	{{.Root}}	{{.Root}}{{else if not .Module.Main}}{{.Module.Path}} {{.Module.Version}}	{{.Module.Dir}}	{{.Dir}}{{end}}`
	packages, err := output(r.goFor(p, "list", "-deps", "-f", format, "./cmd/tutti"))
	if err != nil {
		return nil, err
	}
	// A package may have terms of its own, between its folder and its module's.
	folders := map[string][]string{}
	for line := range strings.Lines(packages) {
		if fields := strings.Split(strings.TrimSpace(line), "\t"); len(fields) == 3 {
			for dir := fields[2]; len(dir) >= len(fields[1]) && !slices.Contains(folders[fields[0]], dir); dir = filepath.Dir(dir) {
				folders[fields[0]] = append(folders[fields[0]], dir)
			}
		}
	}

	dashboard, err := os.ReadFile(filepath.Join(r.root, "internal", "web", "assets", "vendor", "LICENSES.txt"))
	if err != nil {
		return nil, err
	}
	texts, holders := []string{string(dashboard)}, map[string][]string{string(dashboard): {"the dashboard's scripts"}}
	for _, module := range slices.Sorted(maps.Keys(folders)) {
		found, err := licencesIn(folders[module])
		if err != nil {
			return nil, fmt.Errorf("%s cannot be shipped: %w", module, err)
		}
		for _, text := range found {
			if holders[text] == nil {
				texts = append(texts, text)
			}
			holders[text] = slices.Compact(append(holders[text], module))
		}
	}
	out := []byte("tutti holds other people's code, under the terms below.\n")
	for _, text := range texts {
		out = fmt.Appendf(out, "\n%s\n%s\n\n%s\n", strings.Repeat("=", 79), strings.Join(holders[text], "\n"), strings.Trim(text, "\n"))
	}
	return out, nil
}

func licencesIn(folders []string) (texts []string, _ error) {
	for _, dir := range folders {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if !entry.IsDir() && licenceName.MatchString(entry.Name()) {
				text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
				if err != nil {
					return nil, err
				}
				texts = append(texts, string(text))
			}
		}
	}
	if len(texts) == 0 {
		return nil, fmt.Errorf("there is no licence in %s", folders[len(folders)-1])
	}
	return texts, nil
}
