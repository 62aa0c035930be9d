package composefile

import (
	"context"
	"maps"
	"net/url"
	slashed "path"
	"regexp"
	"slices"
	"strings"

	"tutti/internal/secret"
	"tutti/internal/stack"
)

var (
	kustomizationName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?/[a-z0-9]([a-z0-9.-]*[a-z0-9])?$`)
	// notInBranch has the rules of `git check-ref-format` that keep a name from meaning something else.
	notInBranch = regexp.MustCompile(`[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/.]|[/.]$`)
	// remoteRepo matches what git does not take for a folder: anything with a colon before its first slash.
	remoteRepo = regexp.MustCompile(`^[^/]*:`)
	// plainPath matches the value of a variable such as TLS_KEY=/certs/tls.key.
	plainPath = regexp.MustCompile(`^\.?/[a-z0-9_./-]*$`)
)

// settleRoute checks the keys of a gitops target, and spells its repository and path the same from any folder.
func (l *Loaded) settleRoute(t *stack.Target) error {
	at := targetPath(t.Name)
	if t.Type != stack.GitOps {
		for _, key := range [][2]string{{"repo", t.Repo}, {"branch", t.Branch}, {"path", t.Path}, {"kustomization", t.Kustomization}} {
			if key[1] != "" {
				return l.origins.errorf(at.to(key[0]), "is for a target of type gitops; set that type, or remove it")
			}
		}
		return nil
	}
	parts := strings.Split(t.Path, "/")
	switch {
	case t.Repo == "":
		return l.origins.errorf(at, "a gitops target needs a repo: the address that you would give to `git push`")
	case holdsPassword(t.Repo):
		return l.origins.errorf(at.to("repo"), "its password would be stored and shown; leave that out, and give it to git with a credential helper")
	case t.Kustomization == "":
		return l.origins.errorf(at, "a gitops target needs the kustomization that applies it, as in flux-system/apps; `flux get kustomizations -A` lists them")
	case !kustomizationName.MatchString(t.Kustomization):
		return l.origins.errorf(at.to("kustomization"), "%q is not NAMESPACE/NAME; write it as in flux-system/apps", t.Kustomization)
	case notInBranch.MatchString(t.Branch):
		return l.origins.errorf(at.to("branch"), "%q cannot be the name of a branch; write it as in main", t.Branch)
	case slices.Contains(parts, "..") || slices.ContainsFunc(parts, func(part string) bool { return strings.EqualFold(part, ".git") }) || strings.ContainsAny(t.Path, "\x00\n\\"):
		return l.origins.errorf(at.to("path"), "%q is no folder inside the repository; write it as in clusters/prod/apps", t.Path)
	}
	if !remoteRepo.MatchString(t.Repo) {
		t.Repo = userPath(l.identity.Dir, t.Repo)
	}
	if t.Path != "" {
		t.Path = slashed.Clean("./" + t.Path)
	}
	return nil
}

// withWrittenCredentials adds those among the variables and secrets of all services, selected or not. One service's
// command or config often repeats another's password, and a repository never forgets it. Plain words come apart,
// since they may stand elsewhere by chance.
func (l *Loaded) withWrittenCredentials(ctx context.Context, interpolated []string) (sure, plain []string) {
	var written secret.Values
	for name, service := range l.project.Services {
		if service.Environment = maps.Clone(service.Environment); !l.isSelected(name) { // whose env files need not be there
			_ = newReader(ctx, l.options).resolveEnvironment(servicePath(name), &service.ContainerSpec, l.identity.Dir, l.Env)
		}
		written = written.WithVariables(service.Environment)
	}
	for _, source := range l.project.Secrets {
		content := source.Content
		if source.File != "" && l.options.sandbox == nil { // an app's own files are public
			if files := ReadCopies([]string{source.File}, secret.Longest)[source.File].Files; len(files) == 1 {
				content = string(files[0].Content)
			}
		}
		if content = strings.TrimSpace(content); !strings.Contains(content, "\n") {
			written = written.Add(content)
		}
	}
	plain = slices.DeleteFunc(slices.Sorted(slices.Values(written)), func(value string) bool { return !secret.IsPlain(value) || secret.IsSetting(value) })
	written = slices.DeleteFunc(written, func(value string) bool { return secret.IsPlain(value) || plainPath.MatchString(value) })
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(interpolated, written)))), plain
}

func holdsPassword(repo string) bool {
	address, err := url.Parse(repo)
	if err != nil {
		return strings.Contains(repo, "://") && strings.Contains(repo, "@")
	}
	_, has := address.User.Password()
	return has
}
