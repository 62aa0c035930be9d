package composefile

import (
	"errors"
	"maps"
	"path/filepath"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

// resolveEnvFiles folds the env files and label files of the selected services into their specs.
func (r *reader) resolveEnvFiles(l *Loaded) error {
	var found faults
	for _, name := range l.selected {
		service := l.project.Services[name]
		for at, spec := range containerSpecs(&service) {
			if found.add(r.resolveLabels(at, spec, l.identity.Dir)); !r.skip.NoResolveEnv {
				found.add(r.resolveEnvironment(at, spec, l.identity.Dir, l.Env))
			}
		}
		if l.project.Services[name] = service; found.full() || r.budget.used.check() != nil {
			break
		}
	}
	return found.err()
}

func (r *reader) resolveEnvironment(at path, spec *types.ContainerSpec, dir string, env types.Mapping) error {
	declared := spec.Environment.Resolve(env.Resolve)
	if len(spec.EnvFiles) == 0 {
		return nil
	}
	lookup := func(name string) (string, bool) {
		if value, ok := env[name]; ok {
			return value, true
		}
		return stack.Value(declared[name]), declared[name] != nil
	}
	vars := types.Mapping{}
	var found faults
	for _, file := range spec.EnvFiles {
		at := at.to("env_file", entry(filepath.Base(file.Path)))
		s, err := r.read(absolute(dir, file.Path))
		if errors.Is(err, errMissing) {
			if !file.Required {
				continue
			}
			if !errors.Is(err, errLoneFile) {
				found.add(r.origins.errorf(at, "env file %s not found; create it, or write it as {path: FILE, required: false}", r.options.sandbox.shown(absolute(dir, file.Path))))
				continue
			}
		}
		switch {
		case err != nil:
			err = r.unreadable(r.origins, at, absolute(dir, file.Path), err)
		case file.Format == "raw":
			err = r.parseRawEnv(s, vars, lookup)
		case file.Format == "" || file.Format == ".env":
			err = r.parseEnv(s, vars, lookup)
		default:
			err = r.origins.errorf(at.to("format"), "unknown format %q; write raw, or leave it out", file.Format)
		}
		found.add(err)
	}
	spec.Environment, spec.EnvFiles = vars.ToMappingWithEquals().OverrideBy(declared), nil
	return found.err()
}

func (r *reader) resolveLabels(at path, spec *types.ContainerSpec, dir string) error {
	labels := types.Mapping{}
	for _, file := range spec.LabelFiles {
		own, err := r.readEnvFiles([]string{absolute(dir, file)}, labels, r.origins, at.to("label_file", entry(filepath.Base(file))))
		if err != nil {
			return err
		}
		maps.Copy(labels, own)
	}
	if len(labels) > 0 {
		maps.Copy(labels, spec.Labels)
		spec.Labels = types.Labels(labels)
	}
	return nil
}
