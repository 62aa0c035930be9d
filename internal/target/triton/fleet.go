package triton

import (
	"cmp"
	"maps"
	"slices"

	"tutti/internal/target/local/docker"
	"tutti/internal/target/triton/cloudapi"
)

// member is one of a project's machines.
type member struct {
	cloudapi.Machine
	tags docker.Tagged
}

func (m member) ended() bool { return m.State == cloudapi.Deleted || m.State == cloudapi.Failed }

// fleet is what has been seen of one project's machines, by id. It comes out the same whatever the order or
// repetition of what is seen, and does no I/O.
type fleet struct {
	project string
	members map[string]member
}

func newFleet(project string) *fleet { return &fleet{project, map[string]member{}} }

func tagsOf(machine cloudapi.Machine) docker.Tagged {
	return docker.ReadTags(machine.Name, machine.Labels())
}

// see takes in one report of a machine.
func (f *fleet) see(machine cloudapi.Machine, tags docker.Tagged) {
	known, seen := f.members[machine.ID]
	next := member{machine, tags}
	switch {
	case !seen && tags.Project != f.project, known.State == cloudapi.Deleted:
		return
	case machine.State == cloudapi.Deleted:
	// Until a machine has a date of its own, CloudAPI gives it that of each request, which may be later than its first.
	case known.State == cloudapi.Provisioning:
	case known.State == cloudapi.Failed, machine.State != cloudapi.Failed && machine.Updated.Before(known.Updated):
		return
	}
	switch {
	case tags.Project == f.project:
		next.tags.Index = cmp.Or(tags.Index, known.tags.Index)
	case next.ended(): // its tags need not outlive it
		next.tags, next.Created = known.tags, known.Created
	case known.State == "":
		return
	default:
		delete(f.members, machine.ID)
		return
	}
	f.members[machine.ID] = next
}

// expect makes a machine that was just asked for the project's, even if it fails before it has its tags.
func (f *fleet) expect(id string) {
	if _, seen := f.members[id]; !seen {
		f.members[id] = member{}
	}
}

// unlisted names the machines that a listing has passed over. That is no sign of their end.
func (f *fleet) unlisted(listing []cloudapi.Machine) []string {
	absent := maps.Clone(f.members)
	maps.DeleteFunc(absent, func(_ string, m member) bool { return m.State == "" || m.State == cloudapi.Deleted })
	for _, machine := range listing {
		delete(absent, machine.ID)
	}
	return slices.Sorted(maps.Keys(absent))
}

// present lists the machines that count as instances, oldest first. CloudAPI goes on listing one that failed to
// provision, so that counts only until another has taken its place.
func (f *fleet) present() []member {
	type slot struct {
		service string
		index   int
	}
	all := slices.SortedFunc(maps.Values(f.members), func(a, b member) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	newest, highest := map[slot]string{}, map[string]int{}
	for _, m := range all {
		if m.State != cloudapi.Deleted {
			highest[m.tags.Service] = max(highest[m.tags.Service], m.tags.Index)
		}
	}
	for i, m := range all {
		if m.tags.Index == 0 && !m.tags.OneOff && m.tags.Service != "" && m.State != cloudapi.Deleted { // not every tool numbers its machines
			highest[m.tags.Service]++
			m.tags.Index = highest[m.tags.Service]
			all[i], f.members[m.ID] = m, m
		}
		newest[slot{m.tags.Service, m.tags.Index}] = m.ID
	}
	return slices.DeleteFunc(all, func(m member) bool {
		return m.tags.Service == "" || m.State == cloudapi.Deleted || m.State == cloudapi.Failed && newest[slot{m.tags.Service, m.tags.Index}] != m.ID
	})
}
