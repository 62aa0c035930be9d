package composefile

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/compose-spec/compose-go/v2/utils"
	"go.yaml.in/yaml/v4"

	"tutti/internal/stack"
)

// ProjectTarget returns a project's entry for a target, for another stack to run on, or nil if there is no such
// entry or no project. Nothing else of the project need be sound.
func ProjectTarget(ctx context.Context, options Options, name string) (*stack.Target, error) {
	r := newReader(ctx, options)
	defer r.collectWarnings()()
	r.cached = true
	id, err := r.discover()
	if err != nil {
		return nil, err
	}
	documents, err := r.topDocuments(id.Files...)
	if err != nil {
		return nil, err
	}
	return r.borrowTarget(id, documents, name)
}

// FileTarget is ProjectTarget for a file that holds only targets: by themselves, or under `targets`, or under x-tutti.
func FileTarget(ctx context.Context, file string, environ []string, name string) (*stack.Target, error) {
	r := newReader(ctx, Options{})
	defer r.collectWarnings()()
	documents, err := r.targetDocuments(file)
	if err != nil {
		return nil, err
	}
	return r.borrowTarget(Identity{Project: stack.Project{Dir: filepath.Dir(file)}, Env: utils.GetAsEqualsMap(environ)}, documents, name)
}

// FileTargets lists the names that such a file defines.
func FileTargets(ctx context.Context, file string) ([]string, error) {
	r := newReader(ctx, Options{})
	documents, err := r.targetDocuments(file)
	if err != nil {
		return nil, err
	}
	targets := tree{}
	for _, d := range documents {
		whole, err := d.decode()
		if err != nil {
			return nil, err
		}
		dropResets(tree{extensionKey: tree{"targets": targets}}, d.root)
		maps.Copy(targets, treeAt(whole, extensionKey, "targets"))
	}
	return sortedKeys(targets), nil
}

// targetDocuments reads a file of targets as if it were a project's. One that is not there has no documents.
func (r *reader) targetDocuments(file string) ([]*document, error) {
	if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	documents, err := r.topDocuments(file)
	for _, d := range documents {
		if key, _ := child(d.root, extensionKey); key != nil {
			continue
		}
		if key, _ := child(d.root, "targets"); key == nil {
			d.root = under("targets", d.root)
		}
		d.root = under(extensionKey, d.root)
	}
	return documents, err
}

func under(key string, value *yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Line: value.Line, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Tag: "!!str", Value: key, Line: value.Line}, value}}
}

func (r *reader) borrowTarget(id Identity, documents []*document, name string) (*stack.Target, error) {
	model := tree{}
	for _, d := range documents {
		whole, err := d.decode()
		if err != nil {
			return nil, err
		}
		dropResets(model, d.root)
		written, defined := treeAt(whole, extensionKey, "targets")[name]
		if !defined {
			continue
		}
		own := nest(targetPath(name), written)
		r.origins.add(d)
		if err := r.interpolate(own, id.Env, r.origins); err != nil {
			return nil, err
		}
		if model, err = r.overlay(model, own, r.origins); err != nil {
			return nil, err
		}
	}
	if _, defined := treeAt(model, extensionKey, "targets")[name]; !defined {
		return nil, nil
	}
	if err := r.validateExtensions(model); err != nil {
		return nil, err
	}
	l := &Loaded{Env: id.Env, identity: id.Project, origins: r.origins, project: &types.Project{Extensions: model}, options: r.options, lendsTarget: true}
	target, err := l.Target(name)
	return &target, err
}

// fit leaves out of a borrowed target what it says of other stacks' services and volumes.
func (l *Loaded) fit(t stack.Target) stack.Target {
	foreign := func(service string) bool {
		_, defined := l.project.Services[service]
		return !defined
	}
	t.Expose, t.Volumes, t.Patches = maps.Clone(t.Expose), maps.Clone(t.Volumes), maps.Clone(t.Patches)
	maps.DeleteFunc(t.Expose, func(key string, _ stack.Exposure) bool { return foreign(strings.Split(key, ".")[0]) })
	maps.DeleteFunc(t.Volumes, func(name string, _ stack.Storage) bool { return !slices.Contains(l.declaredVolumes(), name) })
	sources := slices.Concat(sortedKeys(l.project.Services), l.declaredVolumes(), sortedKeys(l.project.Configs), sortedKeys(l.project.Secrets))
	maps.DeleteFunc(t.Patches, func(key string, _ json.RawMessage) bool {
		_, name, named := strings.Cut(key, "/")
		// An object is named after what it is made from, perhaps with more at the end.
		return named && !slices.ContainsFunc(sources, func(source string) bool {
			return strings.HasPrefix(name+"-", strings.ToLower(strings.NewReplacer("_", "-", ".", "-").Replace(source))+"-")
		})
	})
	return t
}
