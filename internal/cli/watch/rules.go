package watch

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

// Rule is one entry of a service's `develop.watch`.
type Rule struct {
	types.Trigger
	// host is set for a host process, which reads the files where they are.
	host                          bool
	include, ignore, dockerignore *patterns
	mounts                        []mount
}

// mount is a place in the container that is not part of its image. Only a bind mount has a source.
type mount struct{ source, target string }

// Rules are those of one service.
type Rules []*Rule

// RulesOf checks and prepares a service's rules. It reads the service's IgnoreFiles.
func RulesOf(s *stack.Service) (Rules, error) {
	var rules Rules
	for _, trigger := range stack.Value(s.Compose.Develop).Watch {
		rule, err := newRule(s, trigger)
		if err != nil {
			return nil, err
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// IgnoreFiles lists where a watched service's .dockerignore may be, in order of precedence.
func IgnoreFiles(s *stack.Service) []string {
	build := stack.Value(s.Compose.Build)
	if s.Compose.Develop == nil || !filepath.IsAbs(build.Context) {
		return nil
	}
	dockerfile := cmp.Or(build.Dockerfile, "Dockerfile")
	if !filepath.IsAbs(dockerfile) {
		dockerfile = filepath.Join(build.Context, dockerfile)
	}
	return []string{dockerfile + ".dockerignore", filepath.Join(build.Context, ".dockerignore")}
}

func newRule(s *stack.Service, trigger types.Trigger) (*Rule, error) {
	r := &Rule{Trigger: trigger, host: s.Kind() == stack.Process}
	switch {
	case r.Rebuilds() && s.Compose.Build == nil:
		return nil, errors.New("rebuild needs a `build` section; add one, or use restart")
	case r.Action == types.WatchActionSyncExec && len(r.Exec.Command) == 0:
		return nil, errors.New("sync+exec needs something to run; set exec.command")
	}
	r.Path, r.Target = realPath(filepath.Clean(r.Path)), path.Join("/", r.Target)
	for _, volume := range s.Compose.Volumes {
		m := mount{target: path.Clean(volume.Target)}
		if volume.Type == types.VolumeTypeBind {
			m.source = realPath(volume.Source)
		}
		r.mounts = append(r.mounts, m)
	}
	for _, file := range s.Files {
		if file.Path != "" {
			r.mounts = append(r.mounts, mount{realPath(file.Path), file.Target})
		}
	}
	if r.syncs() && s.SourceAt(r.Target) == types.VolumeTypeTmpfs {
		return nil, fmt.Errorf("nothing can be copied into the tmpfs %s; sync to a volume or to the image's own files", r.Target)
	}
	var errs [3]error
	r.include, errs[0] = newPatterns(r.Path, r.Include)
	r.ignore, errs[1] = newPatterns(r.Path, r.Ignore)
	r.dockerignore, errs[2] = readPatterns(realPath(stack.Value(s.Compose.Build).Context), IgnoreFiles(s))
	return r, cmp.Or(errs[:]...)
}

// Rebuilds reports whether the rule builds an image.
func (r *Rule) Rebuilds() bool { return !r.host && r.Action == types.WatchActionRebuild }

// OnVolume reports whether what the rule syncs outlasts its container.
func (r *Rule) OnVolume() bool { return r.mountOf(r.Target).target != "/" }

// Within reports whether the rule's files are all in a folder.
func (r *Rule) Within(dir string) bool { return contains(realPath(dir), r.Path) }

func (r *Rule) syncs() bool { return !r.host && strings.HasPrefix(string(r.Action), "sync") }

// skips is the rule's Root.Skip. A file that the rule names itself is never skipped: a Dockerfile is often
// in .dockerignore, and yet changes the image.
func (r *Rule) skips(file string, dir bool) bool {
	rest, _ := within(r.Path, file)
	switch {
	case rest == "":
		return false
	case isScratch(rest):
		return true
	case dir:
		return r.ignore.matchAll(file) || r.dockerignore.matchAll(file)
	}
	return !r.matches(file)
}

func (r *Rule) matches(file string) bool {
	rest, ok := within(r.Path, file)
	return ok && (rest == "" || !isScratch(rest) && !r.ignore.match(file) && !r.dockerignore.match(file) && (r.include == nil || r.include.match(file)))
}

// Scope covers all that the rules can match.
func (rules Rules) Scope() Scope {
	var scope Scope
	for _, rule := range rules {
		scope = append(scope, Root{rule.Path, rule.skips})
	}
	return scope
}

// Syncing returns the rules that copy files.
func (rules Rules) Syncing() Rules {
	return slices.DeleteFunc(slices.Clone(rules), func(r *Rule) bool { return !r.syncs() })
}

// Matching returns the changes that a rule matches.
func (rules Rules) Matching(changes Changes) Changes {
	matching := Changes{}
	for file, change := range changes {
		if slices.ContainsFunc(rules, func(r *Rule) bool { return r.matches(file) }) {
			matching[file] = change
		}
	}
	return matching
}

// Existing lists all that the rule matches now, as if it had just been written.
func (r *Rule) Existing() Changes {
	changes := Changes{}
	_ = filepath.WalkDir(r.Path, func(file string, entry fs.DirEntry, err error) error { // it passes no error on
		switch {
		case err != nil:
		case entry.IsDir() && r.skips(file, true):
			return fs.SkipDir
		case r.matches(file):
			changes[file] = Change{Dir: entry.IsDir()}
		}
		return nil
	})
	return changes
}
