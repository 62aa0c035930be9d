package composefile

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	helmyaml "sigs.k8s.io/yaml"

	"tutti/internal/resource"
	"tutti/internal/stack"
)

// valuesKey is the one option that may be a mapping, which Compose's schema has no room for.
const valuesKey = "values"

func allowChartValues(schema any) any {
	options := treeAt(schema, "$defs", "service", "properties", "provider", "properties", "options")
	patterns := treeAt(options, "patternProperties")
	for pattern, scalars := range patterns {
		options["additionalProperties"] = scalars
		options["properties"] = tree{valuesKey: tree{"anyOf": []any{scalars, tree{"type": "object"}}}}
		delete(patterns, pattern)
	}
	return schema
}

// settleChart reads what a chart's options point at, so that its digest covers that and is the same in every checkout.
func (l *Loaded) settleChart(ctx context.Context, s *stack.Service) error {
	at := servicePath(s.Name, "provider", "options")
	options, err := resource.ChartOf(s.Provider)
	if err != nil {
		return l.origins.errorf(at, "%v", errShape)
	}
	for _, option := range [][2]string{{"chart", options.Chart}, {"repo", options.Repo}} {
		if address, err := url.Parse(option[1]); err == nil && address.User != nil {
			return l.origins.errorf(at.to(option[0]), "its credentials would show on helm's command line; store them with `helm repo add` or `helm registry login`, and name the chart as helm then knows it")
		}
	}
	provider := *s.Provider
	source := userPath(l.identity.Dir, options.Chart)
	if _, err := os.Stat(source); options.Repo == "" && (err == nil || strings.ContainsAny(options.Chart[:1], "./~")) {
		if provider.Content, err = viaDisk(l.options.sandbox, source, func(folder string) (string, error) { return digestChart(ctx, folder) }); err != nil {
			return l.origins.errorf(at.to("chart"), "%s: %v", shortPath(source), err)
		}
		relative, _ := filepath.Rel(l.identity.Dir, source) // both are absolute
		options.Chart = "./" + relative
	}
	values, err := l.readValues(ctx, at.to(valuesKey), options.Values)
	if err != nil {
		return err
	}
	options.Values, _ = json.Marshal(values) // a tree that came from JSON
	encoded, _ := json.Marshal(options)
	provider.Options, s.Provider = string(encoded), &provider

	// A plan shows Compose's copy.
	shown := types.MultiOptions{}
	maps.Copy(shown, s.Compose.Provider.Options)
	shown["chart"] = []string{options.Chart}
	delete(shown, valuesKey)
	showValues(shown, valuesKey, values)
	s.Compose.Provider = &types.ServiceProviderConfig{Type: provider.Type, Options: shown}
	return nil
}

// showValues gives each value an option of its own, so that a plan can name the one that has changed.
func showValues(shown types.MultiOptions, prefix string, values tree) {
	for key, value := range values {
		if inner, ok := value.(tree); ok && len(inner) > 0 {
			showValues(shown, prefix+"."+key, inner)
		} else {
			encoded, _ := json.Marshal(value) // it came from JSON
			shown[prefix+"."+key] = []string{string(encoded)}
		}
	}
}

// readValues takes a mapping, YAML text of whole lines, or the paths of files, of which later ones win.
func (l *Loaded) readValues(ctx context.Context, at path, written json.RawMessage) (tree, error) {
	var (
		source  string
		sources []string
	)
	if json.Unmarshal(written, &source) == nil {
		sources = []string{source}
	} else if json.Unmarshal(written, &sources) != nil {
		return parseValues(written)
	}
	values := tree{}
	for _, source := range slices.DeleteFunc(sources, func(source string) bool { return source == "" }) {
		content, what := []byte(source), "the text"
		if !strings.Contains(source, "\n") {
			var err error
			file := userPath(l.identity.Dir, source)
			if content, err = viaDisk(l.options.sandbox, file, func(file string) ([]byte, error) { return readFile(ctx, file) }); err != nil {
				return nil, l.origins.errorf(at, "%s: %v; give a mapping, or the path of a values file", shortPath(file), plainFileError(err))
			}
			what = shortPath(file)
		}
		layer, err := parseValues(content)
		if err != nil {
			return nil, l.origins.errorf(at, "%s %v", what, err)
		}
		mergeValues(values, layer)
	}
	return values, nil
}

// parseValues reads YAML with the library that helm does, in which `no` is a boolean.
func parseValues(content []byte) (values tree, err error) {
	data, err := helmyaml.YAMLToJSON(content)
	if err != nil {
		return nil, fmt.Errorf("is not valid YAML (%w); correct it", err)
	}
	decoder := json.NewDecoder(strings.NewReader(string(data)))
	if decoder.UseNumber(); decoder.Decode(&values) != nil {
		return nil, errors.New("is no mapping; write it as in `replicas: 2`")
	}
	if values == nil {
		values = tree{}
	}
	return values, nil
}

func mergeValues(base, layer tree) {
	for key, value := range layer {
		inner, isMapping := value.(tree)
		if below, both := base[key].(tree); isMapping && both {
			mergeValues(below, inner)
		} else {
			base[key] = value
		}
	}
}

// maxChartEntries bounds the walk of a chart's folder, in which links may form a ring.
const maxChartEntries = 20_000

// digestChart covers a packaged chart, or the files of a folder that helm would read.
func digestChart(ctx context.Context, source string) (string, error) {
	sum, entries, ignored := sha256.New(), 0, readHelmIgnore(source)
	var visit func(name string) error
	visit = func(name string) error {
		if entries++; entries > maxChartEntries {
			return fmt.Errorf("it has more than %d entries; list what is no part of the chart in its .helmignore", maxChartEntries)
		}
		file := filepath.Join(source, name)
		info, err := os.Stat(file)
		switch {
		case name != "" && ignored(name, err == nil && info.IsDir()):
			return nil
		case err != nil || ctx.Err() != nil:
			return errors.Join(err, ctx.Err())
		case info.Mode().IsRegular():
			fmt.Fprintf(sum, "%q %d\n", name, info.Size())
			return copyFile(sum, file)
		case !info.IsDir():
			return &fs.PathError{Path: file, Err: errors.New("it is not a plain file")}
		}
		children, err := os.ReadDir(file)
		for _, child := range children {
			if err == nil {
				err = visit(filepath.Join(name, child.Name()))
			}
		}
		return err
	}
	if info, err := os.Stat(source); err != nil {
		return "", fmt.Errorf("%w; give the path of a chart from the project's folder, or set repo", plainFileError(err))
	} else if _, err := os.Stat(filepath.Join(source, "Chart.yaml")); err != nil && info.IsDir() {
		return "", errors.New("it has no Chart.yaml; name the chart's own folder")
	}
	if err := visit(""); err != nil {
		if failed, ok := errors.AsType[*fs.PathError](err); ok {
			return "", fmt.Errorf("at %s, %w", shortPath(failed.Path), plainFileError(failed.Err))
		}
		return "", err
	}
	return hex.EncodeToString(sum.Sum(nil)[:16]), nil
}

func copyFile(to io.Writer, name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(to, file)
	return err
}

// readHelmIgnore passes over a rule with `!`. In helm one can only leave out more, so the digest misses nothing.
func readHelmIgnore(folder string) func(name string, isDir bool) bool {
	content, _ := os.ReadFile(filepath.Join(folder, ".helmignore")) // most charts can do without
	rules := []string{".git"}
	for line := range strings.Lines(string(content)) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' && line[0] != '!' {
			rules = append(rules, line)
		}
	}
	return func(name string, isDir bool) bool {
		return slices.ContainsFunc(rules, func(rule string) bool {
			rule, foldersOnly := strings.CutSuffix(rule, "/")
			subject := name
			if !strings.Contains(rule, "/") {
				subject = filepath.Base(name)
			}
			matches, _ := filepath.Match(strings.TrimPrefix(rule, "/"), subject) // helm names a bad pattern
			return matches && (isDir || !foldersOnly)
		})
	}
}
