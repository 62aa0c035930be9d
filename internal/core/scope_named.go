package core

import (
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
	maps.Copy(going, s.emptiedJobs())
	return slices.Sorted(maps.Keys(going))
}

// emptiedJobs returns the jobs that do not run at every `up`, and whose effect goes with the named services' data.
func (s *scope) emptiedJobs() map[string]bool {
	emptied := slices.DeleteFunc(slices.Clone(s.request.Services), func(name string) bool {
		mounts := slices.Collect(maps.Keys(s.mountsOf(name)))
		return !s.drops(name) || len(mounts) > 0 && !slices.ContainsFunc(mounts, s.deletes)
	})
	records := s.stack.allRecords()
	users := stack.Dependents(records, false)
	jobs := stack.Reach(emptied, func(name string) []string {
		return slices.DeleteFunc(slices.Clone(users(name)), func(user string) bool { return !records[user].Spec.IsJob() })
	})
	maps.DeleteFunc(jobs, func(name string, _ bool) bool {
		job := stack.Value(records[name].Spec).Tutti.Job
		return job != stack.JobOnce && job != stack.JobOnChange
	})
	return jobs
}
