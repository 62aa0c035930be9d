package catalog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/secret"
	"tutti/internal/source/catalog/appfiles"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// Setup is an app with its answers, for one instance.
type Setup struct {
	// Options load it. The stack has its App, with the privileges that lack consent.
	Options composefile.Options

	app      stack.App
	instance Instance
	files    appfiles.List
	sandbox  *composefile.Sandbox
	// imposed needs consent this once.
	imposed []stack.Privilege
}

// Configure lays answers over the instance's earlier ones. It changes nothing. An *InputsError lists what is wrong
// with them.
func (a *App) Configure(instance Instance, given map[string]string) (*Setup, error) {
	files, err := appfiles.Scan(a.source)
	if err != nil {
		return nil, stack.Invalidf("the app %s cannot be installed: %v", text.Escape(a.FullName()), err)
	}
	answers, variables, err := a.answer(instance.App.Values(), given)
	if err != nil {
		return nil, err
	}
	ports, err := a.template.choosePorts(instance)
	if err != nil {
		return nil, err
	}
	errs := &InputsError{App: a.FullName()}
	if a.template.supply(variables, instance, ports, errs); len(errs.Errors) > 0 {
		return nil, errs
	}
	for _, input := range a.Inputs {
		// In ${A:?${B}} the file cannot apply what Coolify takes for a default.
		if _, set := variables[input.Name]; !set && input.Required {
			variables[input.Name] = os.Expand(stack.Value(input.Default), func(name string) string { return variables[name] })
		}
	}
	s := &Setup{instance: instance, files: files, app: stack.App{
		Name: a.Name, Catalog: a.Catalog, Origin: a.origin, Digest: files.Digest(nil), Ports: ports,
		Answers: map[string]string{}, Secrets: map[string]string{}, Source: a.source, Basis: instance.App.Fingerprint(),
	}}
	s.sandbox = &composefile.Sandbox{Source: a.source, Dir: a.projectFolder(instance), Values: variables, Programs: a.env, Target: &instance.Target, Finish: s.finish}
	for name, value := range answers {
		// The answer to an input that the app has lost is kept for a version that has it again.
		input := a.input(name)
		if _, open := stack.Value(instance.App).Answers[name]; input == nil && !open || input != nil && input.hides(value) {
			s.app.Secrets[name], s.sandbox.Secrets = value, append(s.sandbox.Secrets, value)
		} else {
			s.app.Answers[name] = value
		}
	}
	slices.SortFunc(s.sandbox.Secrets, func(a, b string) int { return len(b) - len(a) })
	if a.template.coolify {
		s.sandbox.Adapt = adaptation{a.template, variables, ports, len(files) == 1}.apply
	}
	if a.template.coolify || a.schema != nil {
		s.sandbox.Optional = a.inputNames()
	}
	s.Options = s.sandbox.Options(instance.Name)
	return s, nil
}

// projectFolder is, on this machine, the instance's own. What goes elsewhere is read where it is.
func (a *App) projectFolder(instance Instance) string {
	if !instance.away() {
		return instance.Folder.Work()
	}
	if info, err := os.Stat(a.source); err == nil && info.IsDir() {
		return a.source
	}
	return instance.Folder.Source()
}

func (s *Setup) finish(made *stack.Stack) {
	app, earlier := s.app, stack.Value(s.instance.App)
	app.Privileges = privilegesOf(made, s.sandbox)
	app.Unapproved = unapproved(app.Privileges, earlier.Privileges)
	// Consent was given to one catalog's code. A folder has another path on each machine, so there its name will do.
	if earlier.Name != "" && earlier.Origin != app.Origin && (earlier.Catalog != app.Catalog || !s.instance.away() || gitURL.MatchString(earlier.Origin)) {
		moved := stack.Privilege{What: fmt.Sprintf("it comes from another catalog than before, and takes over the data and secrets of %s", earlier.FullName()), Detail: app.Origin}
		app.Unapproved = append(slices.Clone(app.Privileges), moved)
	}
	app.Unapproved = append(app.Unapproved, s.imposed...)
	made.App, made.Confined = &app, true
	for _, service := range made.Services {
		if !s.instance.away() {
			service.AppFiles = s.files.Digest(func(name string) bool { return s.reads(made, service, filepath.Join(made.Dir, name)) })
		}
	}
}

// reads reports whether a service may depend on a file of the app in a way that its definition does not show.
func (s *Setup) reads(made *stack.Stack, service *stack.Service, file string) bool {
	if slices.Contains(made.Files, file) {
		return false
	}
	return service.Kind() == stack.Process || slices.ContainsFunc(service.Compose.Volumes, func(mount types.ServiceVolumeConfig) bool {
		return mount.Type == types.VolumeTypeBind && appfiles.Within(filepath.Clean(mount.Source), file)
	})
}

// Rebuilds reports whether an install on this machine must build its images anew, since the app or its answers are others.
func (s *Setup) Rebuilds(made *stack.Stack) bool {
	earlier := s.instance.App
	changed := earlier == nil || earlier.Digest != s.app.Digest || earlier.Fingerprint() != s.app.Fingerprint()
	return changed && !s.instance.away() && slices.ContainsFunc(made.Names(), func(name string) bool { return made.Services[name].Compose.Build != nil })
}

// Hide takes the secret answers out of an error in the app's file, which may quote what they were put into.
func (s *Setup) Hide(err error) error {
	invalid, ok := errors.AsType[*stack.InputError](err)
	if !ok {
		return err
	}
	hider := secret.Values{}.Add(s.sandbox.Secrets...).Hider()
	hidden := &stack.InputError{Message: hider.Hide(err.Error())}
	for _, notice := range invalid.Refused {
		notice.Message = hider.Hide(notice.Message)
		hidden.Refused = append(hidden.Refused, notice)
	}
	return hidden
}
