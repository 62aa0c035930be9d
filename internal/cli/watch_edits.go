package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"tutti/internal/cli/watch"
	"tutti/internal/cli/watch/mirror"
	"tutti/internal/core"
	"tutti/internal/daemon"
	"tutti/internal/source/composefile"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/manifest"
)

// edition is the project as it was read at one moment. It never changes.
type edition struct {
	*intent.Project
	wanted *intent.Wanted
	attach attachFlags
	rules  map[string]watch.Rules
	// inputs are the files that it was read from, and ignoreFiles those that only its rules depend on.
	inputs, ignoreFiles []string
	snapshot            watch.Snapshot
}

// editTime is how long the project's files must rest before they are read. It is longer than the wait for
// a source file, since acting on half of one replaces instances.
const editTime = 250 * time.Millisecond

// editTracker follows the project's files between two editions.
type editTracker struct {
	inputs   []string
	scope    watch.Scope
	settled  <-chan time.Time
	withheld watch.Changes
	doubts   watch.Doubts
	// complaint is what was last said against the files.
	complaint string
	// attached names every service that `up --watch` has stood for.
	attached map[string]bool
}

// withhold keeps changes to the project's files from the rules until those files have proved sound.
func (e *editTracker) withhold(changes watch.Changes) (others watch.Changes) {
	others = watch.Changes{}
	for path, change := range changes {
		if e.scope.Covers(path, change.Dir) {
			e.withheld.Add(watch.Changes{path: change})
			e.settled = time.After(editTime)
		} else {
			others[path] = change
		}
	}
	return others
}

// read loads the project. Even if that fails, it returns the files that it came to.
func (w *watching) read(ctx context.Context) (_ *edition, inputs []string, err error) {
	e, collected := &edition{rules: map[string]watch.Rules{}}, &composefile.Inputs{}
	w.globals.file.Inputs = collected
	e.wanted, err = w.want(ctx, w.flags, w.services)
	w.globals.file.Inputs, e.inputs = nil, collected.Paths()
	if err != nil {
		return nil, e.inputs, err
	}
	e.Project = e.wanted.Project
	if e.Stack.Away != nil { // a cluster has copies of these, so an edit of one is an edit of the project
		e.inputs = append(e.inputs, manifest.Sources(e.Stack.Unpacked())...)
	}
	e.inputs = slices.AppendSeq(e.inputs, maps.Keys(stack.Value(e.Stack.Cargo).Travelling)) // and so has a server
	e.snapshot = watch.TakeSnapshot(e.inputs)
	for _, name := range e.Stack.Names() {
		e.ignoreFiles = append(e.ignoreFiles, watch.IgnoreFiles(e.Stack.Services[name])...)
		e.rules[name], err = watch.RulesOf(e.Stack.Services[name])
		if err == nil && e.Stack.Away != nil {
			for _, notice := range e.rules[name].FitToCluster(e.Stack.Services[name], e.wanted.Request.NoBuild) {
				w.noteOnce(e.Describe(notice))
			}
		}
		if err == nil {
			err = conflict("--no-build", e.wanted.Request.NoBuild, "rebuild", slices.ContainsFunc(e.rules[name], (*watch.Rule).Rebuilds))
		}
		if err != nil {
			notice := stack.Notice{Service: name, Field: "develop.watch", Message: err.Error()}
			return nil, slices.Concat(e.inputs, e.ignoreFiles), stack.Invalidf("%s", e.Describe(notice))
		}
	}
	if w.attach != nil {
		e.attach = *w.attach
		err = e.attach.resolve(e.Project, w.services)
	}
	return e, e.inputs, err
}

// adopt makes an edition the one that rules and operations follow.
func (w *watching) adopt(ctx context.Context, e *edition) error {
	if w.unsubscribe != nil && e.wanted.Ref.HostOnly != w.current.wanted.Ref.HostOnly {
		w.unsubscribe()
		w.unsubscribe, w.began = nil, time.Now()
	}
	w.current, w.edits.doubts, w.edits.complaint = e, watch.Doubts{}, ""
	w.shown.Store(&e.attach)
	if w.edits.attached == nil {
		w.edits.attached, w.edits.withheld = map[string]bool{}, watch.Changes{}
	}
	for _, name := range e.attach.services {
		w.edits.attached[name] = true
	}
	w.updateMirrors(ctx, e)
	err := w.watchFiles(nil)
	if len(watch.TakeSnapshot(e.inputs).Edited(e.snapshot)) > 0 { // saved before its watch began
		w.edits.settled = time.After(editTime)
	}
	return err
}

// updateMirrors gives each service with rules a mirror, and all mirrors the edition.
func (w *watching) updateMirrors(ctx context.Context, e *edition) {
	mirrored := &mirror.Edition{
		Stack: e.Stack, Rules: e.rules,
		Status: func(ctx context.Context) (core.Status, error) {
			return w.client.Status(ctx, e.wanted.Ref, core.Selection{}, true)
		},
		Sessions: func(status core.Status, kind stack.Kind) (target.Sessions, error) {
			return daemon.OpenSessions(w.caller.Home, e.wanted.Ref, status, kind)
		},
	}
	for name, rules := range e.rules {
		if w.mirrors[name] == nil && len(rules) > 0 {
			m := mirror.New(name, mirrored, mirror.Console{Notef: w.notef, Printf: w.printf, Errorf: w.console.errorf, Warn: w.warnOf}, w.updates)
			w.mirrors[name] = m
			w.background.Go(func() { m.Run(ctx) })
		}
	}
	for _, m := range w.mirrors {
		m.Follow(mirrored)
		m.Observe(w.latest)
	}
}

// printf shows a line of a sync+exec command's output.
func (w *watching) printf(format string, args ...any) {
	_ = w.console.print(fmt.Sprintf(format+"\n", args...)) // the work matters more than its report
}

// watchFiles watches what the current edition depends on, and more files that a rejected one did.
func (w *watching) watchFiles(more []string) error {
	w.edits.inputs = slices.Concat(w.current.inputs, w.current.ignoreFiles, more)
	w.edits.scope = watch.ScopeOf(w.edits.inputs...)
	scope := slices.Clone(w.edits.scope)
	for _, rules := range w.current.rules {
		scope = append(scope, rules.Scope()...)
	}
	return w.files.SetScope(scope)
}

// reload plans and applies an edit, or says why it changes nothing.
func (w *watching) reload(ctx context.Context) {
	w.edits.settled = nil
	before := watch.TakeSnapshot(w.edits.inputs)
	edited := before.Edited(w.current.snapshot)
	if i := slices.IndexFunc(edited, watch.IsBeingWritten); i >= 0 {
		if complaint := watch.DescribePaths(w.current.Stack.Dir, edited[i]) + " is still being written"; complaint != w.edits.complaint {
			w.reject(complaint)
		}
		w.edits.settled = time.After(editTime) // closing a file causes no event
		return
	}
	next, inputs, err := w.read(ctx)
	if len(watch.TakeSnapshot(w.edits.inputs).Edited(before)) > 0 {
		w.edits.settled = time.After(editTime)
		return
	}
	if err == nil {
		err = w.doubt(next)
	} else {
		clear(w.edits.doubts) // the save that fixes this error confirms nothing else
	}
	if err == nil {
		err = w.accept(ctx, next, edited)
	}
	if err != nil && ctx.Err() == nil {
		w.warnOf(w.watchFiles(inputs))
		w.reject(err.Error())
	}
}

func (w *watching) reject(complaint string) {
	w.edits.complaint = complaint
	w.console.errorf("%s\n  Nothing was changed; still watching.", complaint)
}

// doubt objects to an edition that is valid, but looks like an accident.
func (w *watching) doubt(next *edition) error {
	was, now := w.current.Stack, next.Stack
	if now.Name != was.Name || now.Dir != was.Dir {
		return fmt.Errorf("the files now describe the project %s in %s; start again to watch that one", now.Name, now.Dir)
	}
	if before, after := w.current.wanted.Ref.Cluster, next.wanted.Ref.Cluster; stack.Value(before).Server != stack.Value(after).Server || stack.Value(before).Namespace != stack.Value(after).Namespace ||
		w.server != nil && !next.GoesTo(w.server.Link.Target) {
		return errors.New("the target now leads to another place; start again to watch the stack there")
	}
	return w.edits.doubts.Raise(watch.Reading{Stack: was, Files: w.current.snapshot}, watch.Reading{Stack: now, Files: next.snapshot})
}

func (w *watching) accept(ctx context.Context, next *edition, edited []string) error {
	travels := watch.ScopeOf(slices.Collect(maps.Keys(stack.Value(next.Stack.Cargo).Travelling))...)
	for path, change := range w.edits.withheld { // no snapshot holds a folder's files
		if travels.Covers(path, change.Dir) && !slices.Contains(edited, path) {
			edited = append(edited, path)
		}
	}
	earlier, subject := w.current, cmp.Or(watch.DescribePaths(next.Stack.Dir, edited...), "A file of the project")
	if stack.DigestOf(next.Stack.Services) != stack.DigestOf(earlier.Stack.Services) || !reflect.DeepEqual(next.Stack.Away, earlier.Stack.Away) || (w.queue.failed || w.server != nil) && len(edited) > 0 {
		shown, err := w.applyRequest(next).Plan(ctx, false)
		if err != nil {
			return err
		}
		w.notef("%s changed:", subject)
		_ = w.console.print(describePlan(w.console.out, next.wanted, shown)) // the work matters more than its report
		w.queue.hurry(work{kind: applyWork})
		for name, service := range next.Stack.Services {
			switch was := earlier.Stack.Services[name]; {
			case was == nil || next.wanted.Request.NoBuild || !service.IsBuilt():
			case stack.DigestOf(was.Compose.Build) != stack.DigestOf(service.Compose.Build):
				w.notef("%s: rebuilding, since its build section changed", name)
				w.queue.hurry(work{rebuildWork, []string{name}})
			case stack.DigestOf(was.Builders) != stack.DigestOf(service.Builders):
				w.notef("%s: rebuilding, since a build that it needs changed", name)
				w.queue.hurry(work{rebuildWork, []string{name}})
			}
		}
	} else if w.edits.complaint != "" {
		w.notef("The files are sound again, and the stack stays as it is.")
	} else if len(edited) > 0 {
		w.notef("%s changed, and the stack stays as it is.", subject)
	}
	w.warnOf(w.adopt(ctx, next))

	// A rule for the whole folder does not mean the Compose files, which have just been dealt with.
	changes, composeFiles := w.edits.withheld, watch.ScopeOf(next.Stack.Files...)
	w.edits.withheld = watch.Changes{}
	maps.DeleteFunc(changes, func(path string, _ watch.Change) bool { return composeFiles.Covers(path, false) })
	w.react(changes)
	return nil
}
