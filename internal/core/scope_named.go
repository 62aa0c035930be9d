package core

import (
	"cmp"
	"maps"
	"slices"

	"tutti/internal/stack"
)

// This file narrows the rule of scope.go for a `down` that names services.

func (s *scope) findMounted() {
	s.mounted, s.shared = map[string]bool{}, map[string]bool{}
	for _, service := range slices.Concat(s.knownServices(), s.request.Services, stack.Value(s.request.Declared).Services) {
		if slices.Contains(s.request.Services, service) {
			maps.Copy(s.mounted, s.mountsOf(service))
		} else {
			maps.Copy(s.shared, s.mountsOf(service))
		}
	}
}

// mountsOf returns the named volumes that a service mounts, has last mounted, or would mount by the file.
func (s *scope) mountsOf(service string) map[string]bool {
	mounts := set(slices.AppendSeq(slices.Clone(stack.Value(s.request.Declared).Mounts[service]), maps.Values(s.volumesOf(service))))
	for _, volume := range stack.Value(s.stack.record(service).Spec).Volumes {
		mounts[volume.Name] = true
	}
	for _, instance := range s.stack.view.Replicas(service) { // with volumes_from it has another's
		for _, mount := range instance.Mounts {
			if mount.Volume && !mount.Anonymous {
				mounts[mount.Source] = true
			}
		}
	}
	for _, p := range s.stack.allProvisions() {
		if p.Spec.Name == service && p.Spec.Provider.OwnServer() {
			mounts[s.stack.volumeOf(p)] = true
		}
	}
	return mounts
}

// deletes reports whether -v deletes a named volume.
func (s *scope) deletes(volume string) bool {
	return s.volumes[volume] && !s.external[volume] && (s.mounted == nil || s.mounted[volume] && !s.shared[volume])
}

// goingWithNamed adds to the named services those that cannot stay without them: what lives in their namespaces, and the
// finished jobs that would otherwise pass for done.
func (s *scope) goingWithNamed() []string {
	sharers := map[string][]string{}
	for name, record := range s.stack.specs(s.stack.view.All()) {
		for _, host := range record.Spec.NamespaceHosts() {
			sharers[host] = append(sharers[host], name)
		}
	}
	going := stack.Reach(s.request.Services, func(name string) []string { return sharers[name] })
	jobs, _ := s.emptiedJobs()
	maps.Copy(going, jobs)
	return slices.Sorted(maps.Keys(going))
}

// emptiedJobs returns the jobs whose effect goes with the named services' data, and that the next `up` would not run again.
// doubtful lists the `once` jobs that may have filled data that stays, too. To run one of those twice could do harm.
func (s *scope) emptiedJobs() (jobs map[string]bool, doubtful []string) {
	records := s.stack.allRecords()
	spec := func(name string) *stack.Service { return cmp.Or(records[name].Spec, &stack.Service{}) }
	emptied := slices.DeleteFunc(slices.Clone(s.request.Services), func(name string) bool { return !s.empties(name) })
	users := stack.Dependents(records, false)
	jobs = stack.Reach(emptied, func(name string) []string {
		return slices.DeleteFunc(slices.Clone(users(name)), func(user string) bool { return !spec(user).IsJob() })
	})
	for _, name := range slices.Sorted(maps.Keys(jobs)) {
		job, reached := spec(name).Tutti.Job, stack.Reach([]string{name}, func(name string) []string { return spec(name).Dependencies() })
		if job == stack.JobOnce && slices.ContainsFunc(slices.Collect(maps.Keys(reached)), s.keepsData) && !slices.Contains(s.request.Services, name) {
			doubtful = append(doubtful, name)
		} else if job == stack.JobOnce || job == stack.JobOnChange {
			continue
		}
		delete(jobs, name)
	}
	return jobs, doubtful
}

// empties reports whether any of a service's data is deleted.
func (s *scope) empties(service string) bool {
	hasAnonymous := slices.ContainsFunc(s.stack.view.Replicas(service), hasAnonymousVolume)
	mounts := slices.Collect(maps.Keys(s.mountsOf(service)))
	return s.drops(service) && (slices.ContainsFunc(mounts, s.deletes) || len(mounts) == 0 && (hasAnonymous || s.isResource(service)))
}

// keepsData reports whether a service has data, none of which is deleted.
func (s *scope) keepsData(service string) bool {
	has := len(s.mountsOf(service)) > 0 || s.isResource(service) || slices.ContainsFunc(s.stack.view.Replicas(service), hasAnonymousVolume)
	return has && !s.empties(service)
}

func (s *scope) isResource(service string) bool {
	return stack.Value(s.stack.record(service).Spec).Provider != nil
}

func hasAnonymousVolume(i stack.Instance) bool {
	return slices.ContainsFunc(i.Mounts, func(m stack.Mount) bool { return m.Anonymous })
}
