package core

import (
	"maps"
	"path/filepath"
	"slices"

	"tutti/internal/plan"
	"tutti/internal/stack"
)

// cameLater names the services that a rollback to a revision with these specs removes. An orphan that was already
// left running at that revision stays, and so does a service of another file.
func (c *controller) cameLater(number int, specs map[string]*stack.Service) (map[string]bool, error) {
	extra := c.allRecords()
	maps.DeleteFunc(extra, func(name string, _ stack.Record) bool { return specs[name] != nil })
	later, defined := map[string]bool{}, set(c.header().Defined)
	for name := range extra {
		if defined[name] && !c.isOfOtherFile(name, specs) {
			later[name] = true
		}
	}
	for _, revision := range c.allRevisions() {
		if revision.Number <= number || len(later) == len(extra) {
			break
		}
		had, err := c.manager.store.Specs(c.id, revision.Number)
		if err != nil {
			return nil, err
		}
		steps, err := c.manager.store.Steps(c.id, revision.Number)
		if err != nil {
			return nil, err
		}
		// A file that has removed the revision's services has taken its place, and does not run beside it.
		displaced := slices.ContainsFunc(steps, func(step stack.AppliedStep) bool {
			return step.Action == string(plan.Remove) && specs[step.Service] != nil
		})
		for name := range extra {
			if had[name] != nil && (displaced || !c.isOfOtherFile(name, specs)) {
				later[name] = true
			}
		}
	}
	return later, nil
}

// isOfOtherFile reports whether a service has a file that none of some others came from.
func (c *controller) isOfOtherFile(service string, others map[string]*stack.Service) bool {
	for other := range others {
		if !isOtherProject(c.projectOf(service), c.projectOf(other), c.header().Dir) {
			return false
		}
	}
	return len(others) > 0
}

// isOtherProject is hasOtherFile for two stored projects. On a cluster their paths are relative to the checkout in
// dir, which is empty for someone who has never run `up`.
func isOtherProject(of, own stack.Project, dir string) bool {
	switch {
	case own.Dir != "":
	case dir == "":
		return slices.ContainsFunc(of.Files, func(file string) bool { return !slices.Contains(own.Files, file) })
	default:
		own.Dir, own.Files = dir, slices.Clone(own.Files)
		for i, file := range own.Files {
			if file != stdinFile && !filepath.IsAbs(file) {
				own.Files[i] = filepath.Join(dir, file)
			}
		}
	}
	return hasOtherFile(of, own)
}

// touchedBy names the services that a failed `up` may have changed since a revision: those that it selected, and
// those that it removed as orphans.
func (op *operation) touchedBy(wanted *stack.Stack, number int) (map[string]bool, error) {
	touched := set(wanted.Names())
	if !op.request.Plan.RemoveOrphans {
		return touched, nil
	}
	specs, err := op.stack.revisionSpecs(number)
	for name := range specs {
		if !slices.Contains(wanted.Unselected, name) {
			touched[name] = true
		}
	}
	return touched, err
}

// redefine makes the services that a rollback brings back the stack's own again, in place of those that it removes.
// As orphans, their failures would not count.
func (e earlierStack) redefine(defined []string) []string {
	defined = slices.DeleteFunc(slices.Concat(defined, e.Names()), func(name string) bool { return slices.Contains(e.removed, name) })
	slices.Sort(defined)
	return slices.Compact(defined)
}
