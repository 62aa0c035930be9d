package gitops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/gitops/flux"
	"tutti/internal/target/gitops/layout"
	"tutti/internal/target/gitops/repo"
	"tutti/internal/target/kube/cluster"
)

// site is a stack's place in a repository, with what applies it.
type site struct {
	repo.Remote
	layout.Folder
	ends
	// mayDefineNamespace is false where that is, or may be, the business of someone outside the repository.
	// namespaceUnknown is set where the user may not find out.
	mayDefineNamespace, namespaceUnknown bool
}

// locate goes by the cluster alone.
func (t *Target) locate() (s site, err error) {
	t.mu.Lock()
	route, env := t.route, t.env
	t.mu.Unlock()
	s.Remote, s.Folder = repo.Remote{URL: route.Repo, Branch: route.Branch, Env: env}, layout.Folder{Parent: route.Path, Stack: t.stack, Namespace: t.client.Namespace}
	if s.ends, err = t.pipeline.ends(); err != nil {
		return s, err
	}
	k := s.kustomization
	followed, pinned := s.source.Branch()
	s.Branch, s.Parent = cmp.Or(s.Branch, followed), cmp.Or(s.Parent, layout.Clean(k.Spec.Path))
	switch {
	case pinned != "":
		return s, failf("have it follow a branch", "%s is held to %s, so it would never have a new commit", s.source.Title(), pinned)
	case s.Branch != followed:
		return s, failf("fix the target's `branch`", "%s follows the branch %s, and not %s", s.source.Title(), followed, s.Branch)
	case k.Spec.TargetNamespace != "" && k.Spec.TargetNamespace != s.Namespace:
		return s, failf("set the target's `namespace` to that", "%s puts all into the namespace %s", k.Title(), k.Spec.TargetNamespace)
	case k.Spec.NamePrefix != "" || k.Spec.NameSuffix != "":
		return s, failf(nameAnother, "%s renames what it applies, so services would not find each other", k.Title())
	case len(k.Spec.KubeConfig) > 0:
		return s, failf(nameAnother, "%s applies to another cluster, which tutti cannot follow", k.Title())
	}
	return s, nil
}

const nameAnother = "name another as the target's `kustomization`"

func failf(next, format string, args ...any) error {
	return &stack.Failure{Reason: fmt.Sprintf(format, args...), Next: next}
}

// look returns a site whose folder Flux applies, and the head of its branch, which it fetches unless it is given.
func (t *Target) look(ctx context.Context, head *repo.Snapshot) (s site, _ *repo.Snapshot, err error) {
	if s, err = t.locate(); err == nil && head == nil {
		head, err = t.clone.Fetch(ctx, s.Remote)
	}
	if err != nil {
		return s, nil, err
	}
	// One repository has many addresses, and a commit may have been forced away. Both signs together tell.
	if theirs := flux.CommitOf(s.source.Status.Artifact.Revision); theirs != "" && theirs != head.Commit && nameOf(s.source.Spec.URL) != nameOf(s.URL) && !t.clone.Knows(ctx, s.Remote, theirs) {
		return s, nil, failf("fix the target's `repo` or `kustomization`", "%s follows another repository than %s", s.source.Title(), s.URL)
	}
	if _, err := s.checkCoverage(head); err != nil {
		return s, nil, err
	}
	// Flux applies every Kustomization as one field manager, so a second definition would wipe the first one's labels.
	namespace, err := t.client.Get(ctx, cluster.Namespaces, s.Namespace)
	if s.namespaceUnknown = err != nil; err == nil && s.kustomization.Spec.ServiceAccountName == "" {
		s.mayDefineNamespace = namespace == nil || !s.isOthers(namespace)
	}
	return s, head, nil
}

// lookForRemoval lets nothing that has gone wrong with Flux since the stack came up keep it from going.
func (t *Target) lookForRemoval(ctx context.Context, warn target.Progress) (site, *repo.Snapshot, error) {
	s, err := t.locate()
	switch _, gone := errors.AsType[*missingError](err); {
	case gone && (s.Branch == "" || s.Parent == ""): // a guess could take another cluster's folder
		warn(stack.Reason(err) + ", so tutti removes the objects itself, and cannot tell where their folder is; to remove that, set the target's `branch` and `path`, and run `tutti down` again")
		return s, nil, nil
	case gone:
		warn(stack.Reason(err) + ", so tutti removes the objects itself")
	case err != nil:
		return s, nil, err
	}
	head, err := t.clone.Fetch(ctx, s.Remote)
	return s, head, err
}

// isOthers reports whether Flux applies a namespace from a definition that is not tutti's in this Kustomization. The
// repository does not show all of those, such as one in a remote base.
func (s site) isOthers(namespace cluster.Object) bool {
	const by = "kustomize.toolkit.fluxcd.io/"
	labels, k := namespace.GetLabels(), s.kustomization
	return labels[by+"name"] != "" && (labels[by+"name"] != k.Name || labels[by+"namespace"] != k.Namespace || namespace.GetAnnotations()[flux.AnnotationSubstitute] == "")
}

func nameOf(address string) string {
	return strings.TrimSuffix(path.Base(strings.ReplaceAll(address, ":", "/")), ".git")
}

// checkCoverage fails unless Flux would apply the folder. It reports whether another file defines the stack's namespace.
func (s site) checkCoverage(head *repo.Snapshot) (definesNamespace bool, err error) {
	root := layout.Clean(s.kustomization.Spec.Path)
	definesNamespace, err = s.Trace(head.Files, root)
	sparse := s.source.Spec.SparseCheckout
	switch {
	case errors.Is(err, layout.ErrUncovered):
		return false, failf("fix the target's `path`, or list that in a kustomization that it applies", "%s applies the path %s, which does not cover %s", s.kustomization.Title(), root, s.Parent)
	case len(sparse) > 0 && !slices.ContainsFunc(sparse, func(dir string) bool { return strings.HasPrefix(s.Path()+"/", layout.Clean(dir)+"/") }):
		return false, failf("add it there", "the sparse checkout of %s does not cover %s", s.source.Title(), s.Path())
	}
	return definesNamespace, err
}
