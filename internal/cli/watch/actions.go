package watch

import (
	"path"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"
)

// Actions are what some changes call for in one service.
type Actions struct {
	// Removals are paths in the container. They come before the copies, and go through PlanDeletion.
	Removals []string
	Copies   []Copy
	// Execs are the rules whose commands run afterwards.
	Execs            Rules
	Restart, Rebuild bool
}

// Copy puts a file, a link or an empty folder of this machine into a container.
type Copy struct {
	Source, Target string
	// Base is the mount that holds Target, or else "/". A read-only container takes files only there.
	Base string
	Dir  bool
}

// Actions maps changes to actions. It does no I/O.
func (rules Rules) Actions(changes Changes) Actions {
	var actions Actions
	paths := changes.Paths()
	for _, rule := range rules {
		matched := false
		for _, file := range paths {
			if !rule.matches(file) {
				continue
			}
			if matched = true; rule.syncs() {
				actions.sync(rule, file, changes[file])
			}
		}
		if !matched {
			continue
		}
		if rule.Action == types.WatchActionSyncExec {
			actions.Execs = append(actions.Execs, rule)
		}
		actions.Rebuild = actions.Rebuild || rule.Rebuilds()
		actions.Restart = actions.Restart || rule.host || rule.Action == types.WatchActionRestart || rule.Action == types.WatchActionSyncRestart
	}
	return actions
}

func (a *Actions) sync(rule *Rule, file string, change Change) {
	rest, _ := within(rule.Path, file)
	target := path.Join(rule.Target, rest)
	holder := rule.mountOf(target)
	below, _ := within(holder.target, target)
	switch {
	case rest == "" && change.Dir: // the target itself also holds what the image put there
		return
	case holder.source != "" && path.Join(holder.source, below) == file: // the container sees this very file
		return
	}
	holdsMount := slices.ContainsFunc(rule.mounts, func(m mount) bool { return contains(target, m.target) })
	if (change.Removed || change.Replaces) && !holdsMount && target != "/" {
		a.Removals = append(a.Removals, target)
	}
	if !change.Removed && (below != "" || !change.Dir) {
		if below == "" {
			holder.target = "/"
		}
		a.Copies = append(a.Copies, Copy{Source: file, Target: target, Base: holder.target, Dir: change.Dir})
	}
}

// mountOf returns the innermost mount that holds a path in the container.
func (r *Rule) mountOf(target string) mount {
	holder := mount{target: "/"}
	for _, m := range r.mounts {
		if contains(m.target, target) && len(m.target) > len(holder.target) {
			holder = m
		}
	}
	return holder
}
