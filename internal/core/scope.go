package core

import (
	"context"
	"errors"
	"maps"
	"slices"

	"tutti/internal/host/home"
	"tutti/internal/host/proc"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// This file holds the one rule for what `down` and `rm` may remove and delete, whichever way the request came.

// FileReader reads what a project's files declare by now.
type FileReader func(ctx context.Context, project stack.Project, env proc.Env) (stack.Declarations, error)

// settleFile decides whether a request has a file at hand, and reads that only if the outcome depends on it. With
// none, the stack's own files are read if they can be, so that no way in deletes what their folder would keep.
func (c *controller) settleFile(ctx context.Context, request *Request) error {
	if request.File != nil && request.FileGuessed && !c.cameFrom(request.File.Dir) {
		request.File, request.Declared, request.Resources, request.Stack = nil, nil, nil, nil
	}
	needed := request.Volumes || request.Images != "" ||
		request.removes() && slices.ContainsFunc(c.allProvisions(), func(p provision) bool { return p.Spec.Provider.Kind == stack.Plugin })
	mixed := request.File != nil && len(request.Services) == 0 &&
		slices.ContainsFunc(c.presentServices(), func(name string) bool { return hasOtherFile(c.projectOf(name), *request.File) })
	if request.Declared != nil || !needed && !mixed {
		return nil
	}
	project := c.ownProject()
	if request.File != nil {
		project = *request.File
	} else if len(project.Files) == 0 || c.runsApp() { // an app's file changes only with a revision
		return nil
	}
	declared, err := c.manager.readFiles(ctx, project, request.Env)
	switch {
	case err == nil:
		request.Declared = &declared
	case request.File == nil:
	case request.Kind == Down && request.Volumes:
		return stack.Invalidf("%v", errors.Join(err, errors.New("-v needs the file, to know which volumes are external; `tutti down` works without")))
	case mixed:
		return stack.Invalidf("%v\nthe stack has services of other files too, and only this file tells which are its own; fix it, or name the services", err)
	default:
		request.File = nil
	}
	return nil
}

// presentServices names those that have something to remove.
func (c *controller) presentServices() []string {
	instances := c.view.All()
	names := slices.Collect(maps.Keys(c.view.Workloads()))
	for _, instance := range instances {
		names = append(names, instance.Service)
	}
	for name, record := range c.specs(instances) {
		if record.Spec.IsProvided() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// membership is how a service stands to the file that a removal goes by.
type membership int

const (
	// declared is a service of the file at hand, or with no file of the last revision.
	declared membership = iota
	departed            // it has left the file
	foreign             // it is another file's
)

// scope applies the rule to one request.
type scope struct {
	stack   *controller
	request Request
	// last holds the specs of the last revision.
	last map[string]*stack.Service
	// volumes holds the named volumes that -v deletes, and external those that nothing may.
	volumes, external map[string]bool
	// mounted, where services are named, holds the named volumes that those mount, and shared those that the others do.
	mounted, shared map[string]bool
}

func (c *controller) scopeOf(request Request) *scope {
	s := &scope{stack: c, request: request, volumes: map[string]bool{}, external: map[string]bool{}}
	if request.removes() {
		s.last, _ = c.manager.store.Specs(c.id, latest(c.allRevisions()).Number) // without them, less is deleted
	}
	if request.Volumes {
		s.findExternal()
		s.findVolumes()
	}
	if request.Kind == Down && len(request.Services) > 0 {
		s.findMounted()
	}
	return s
}

func (s *scope) membershipOf(service string) membership {
	file, now := s.request.File, s.request.Declared
	inFile := now == nil || slices.Contains(now.Services, service)
	switch defined := s.stack.header().Defined; {
	case slices.Contains(s.request.Services, service), file != nil && inFile:
		return declared
	case file != nil && hasOtherFile(s.stack.projectOf(service), *file):
		return foreign
	case file == nil && inFile && (s.last[service] != nil || slices.Contains(defined, service) || len(s.last)+len(defined) == 0):
		return declared
	case file == nil && hasOtherFile(s.stack.projectOf(service), s.stack.ownProject()):
		return foreign
	}
	return departed
}

// spared names the services of other files that stay. As in Compose, --remove-orphans takes their instances too.
func (s *scope) spared() []string {
	if s.request.File == nil || s.request.Declared == nil || s.request.Plan.RemoveOrphans || len(s.request.Services) > 0 {
		return nil
	}
	return slices.DeleteFunc(s.stack.presentServices(), func(name string) bool { return s.membershipOf(name) != foreign })
}

// owns reports whether the request may delete a service's data.
func (s *scope) owns(service string) bool {
	return (len(s.request.Services) == 0 || slices.Contains(s.request.Services, service)) && s.fileOwns(service)
}

// fileOwns is owns for a request that names no service.
func (s *scope) fileOwns(service string) bool {
	m := s.membershipOf(service)
	return m == declared || m == departed && s.request.Plan.RemoveOrphans
}

// drops reports whether -v deletes a service's data.
func (s *scope) drops(service string) bool { return s.request.Volumes && s.owns(service) }

// findExternal goes by the file where there is one, and otherwise also by the services as they last ran.
func (s *scope) findExternal() {
	now := stack.Value(s.request.Declared)
	s.external = set(now.External)
	for _, spec := range s.lastSpecs() {
		for _, volume := range spec.Volumes {
			if reclaimed := s.request.File != nil && slices.Contains(now.Volumes, volume.Name); bool(volume.External) && !reclaimed {
				s.external[volume.Name] = true
			}
		}
	}
}

// lastSpecs lists the services as they last ran. After a `down` there are no records, but the last revision remains.
func (s *scope) lastSpecs() []*stack.Service {
	specs := slices.Collect(maps.Values(s.last))
	for _, record := range s.stack.specs(s.stack.view.All()) {
		specs = append(specs, record.Spec)
	}
	return specs
}

func (s *scope) findVolumes() {
	file, now := s.request.File, s.request.Declared
	if file != nil && now != nil {
		s.volumes = set(now.Volumes)
	}
	kept := map[string]bool{}
	var orphaned []string
	for _, service := range s.knownServices() {
		for key, name := range s.volumesOf(service) {
			switch m := s.membershipOf(service); {
			case !s.fileOwns(service):
				kept[name] = true
			case m == departed:
				orphaned = append(orphaned, name)
			case file != nil:
			case now == nil:
				s.volumes[name] = s.volumes[name] || s.last[service] != nil || len(s.last) == 0
			case slices.Contains(now.Volumes, name), slices.Contains(now.Variable, key):
				s.volumes[name] = true
			}
		}
	}
	for _, name := range orphaned {
		s.volumes[name] = s.volumes[name] || !kept[name]
	}
	for _, service := range s.spared() {
		for _, volume := range stack.Value(s.stack.record(service).Spec).Volumes { // even one that it only borrows
			delete(s.volumes, volume.Name)
		}
		for _, instance := range selected(s.stack.view.All(), []string{service}, 0) {
			for _, mount := range instance.Mounts {
				delete(s.volumes, mount.Source)
			}
		}
	}
	// A resource's volume is its service's data, even one that an earlier type has left.
	for _, p := range s.stack.allProvisions() {
		if p.Spec.Provider.OwnServer() && s.fileOwns(p.Spec.Name) {
			s.volumes[s.stack.volumeOf(p)] = true
		}
	}
}

// volumesOf returns the named volumes that a service last had, by their keys in the file.
func (s *scope) volumesOf(service string) map[string]string {
	if spec := s.last[service]; spec != nil {
		return spec.OwnVolumes()
	}
	if known := s.stack.header().Provenance[service].Volumes; known != nil {
		return known
	}
	if spec := s.stack.record(service).Spec; spec != nil {
		return spec.OwnVolumes()
	}
	mounted := map[string]string{}
	for _, instance := range s.stack.view.Replicas(service) { // another tool has made them
		for _, mount := range instance.Mounts {
			if mount.Volume && !mount.Anonymous {
				mounted[mount.Source] = mount.Source
			}
		}
	}
	return mounted
}

// rule selects the data that the request's plan lists.
func (s *scope) rule() target.Drop {
	if s == nil || !s.request.Volumes {
		return nil
	}
	return func(data target.Data) bool {
		switch {
		case s.external[data.Volume], data.Volume == "" && s.isNamed(data.Name):
			return false
		case data.Volume != "":
			return s.deletes(data.Volume)
		case data.Service != "":
			return s.owns(data.Service)
		}
		// A claim that its target cannot attribute may be anyone's. A password goes with the last claim.
		return data.Kind != plan.Claim || !slices.ContainsFunc(s.knownServices(), func(name string) bool { return !s.owns(name) })
	}
}

// knownServices names all that may have data, some of them twice.
func (s *scope) knownServices() []string {
	return slices.Concat(s.stack.presentServices(), slices.Collect(maps.Keys(s.last)), slices.Collect(maps.Keys(s.stack.header().Provenance)))
}

// servers lists the built-in resources that have had a server of their own. Only name and type are sure to be set.
func (s *scope) servers() []*stack.Service {
	specs := s.lastSpecs()
	for _, p := range s.stack.allProvisions() { // of which a cluster has none
		specs = append(specs, p.Spec)
	}
	specs = slices.DeleteFunc(specs, func(spec *stack.Service) bool { return !spec.Provider.OwnServer() })
	for name, known := range s.stack.header().Provenance {
		for _, kind := range known.Servers {
			specs = append(specs, &stack.Service{Name: name, Provider: &stack.Provider{Type: kind}})
		}
	}
	return specs
}

// isNamed reports whether a file has given a name to a volume that was made as an anonymous one.
func (s *scope) isNamed(volume string) bool {
	return !s.stack.can.Workloads && (s.external[volume] || s.volumes[volume])
}

// ownsApp is false where the file at hand only shares the name of an installed app.
func (s *scope) ownsApp() bool {
	return s.request.File == nil || home.SameFolder(s.request.File.Dir, s.stack.header().Dir)
}
