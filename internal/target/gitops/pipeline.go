package gitops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"tutti/internal/stack"
	"tutti/internal/target/gitops/flux"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/text"
)

// watched is one of Flux's own objects, in whatever namespace.
type watched struct {
	kind   *cluster.Kind
	name   string
	client *cluster.Client
	mirror *cluster.Mirror
}

func watch(client *cluster.Client, kind *cluster.Kind, name string) *watched {
	return &watched{kind, name, client, cluster.NewMirror(client, cluster.Source{Kind: kind, Selector: cluster.Selector{Fields: "metadata.name=" + name}})}
}

func (w *watched) String() string { return w.client.Namespace + "/" + w.name }

func (w *watched) get() cluster.Object { return w.mirror.Get(w.kind, w.name) }

// missingError says that the cluster does not have an object.
type missingError struct{ stack.Failure }

func (e *missingError) Unwrap() error { return &e.Failure }

func (w *watched) refresh(ctx context.Context) error {
	switch err, at := w.mirror.Refresh(ctx), w.client.Where(); {
	case apierrors.IsNotFound(err):
		return &missingError{stack.Failure{
			Reason: fmt.Sprintf("the cluster at %s has no %s %s, as it does not know that kind", at.Server, w.kind.Name, w), Next: "install Flux 2.3 or later, or check the context",
		}}
	case apierrors.IsForbidden(err):
		return &stack.Failure{Reason: fmt.Sprintf("RBAC refuses a look at the %s %s: %s", w.kind.Name, w, text.OneLine(err.Error())), Next: askForRole}
	case err != nil:
		return err
	case w.get() == nil:
		return w.missing(ctx)
	}
	return nil
}

const askForRole = "ask for the Role for Flux in tutti's manual"

func (w *watched) missing(ctx context.Context) error {
	others, _, _ := w.client.List(ctx, w.kind, cluster.Selector{}) // they are only for the hint
	var names []string
	for _, other := range others {
		names = append(names, other.GetName())
	}
	return &missingError{stack.Failure{
		Reason: fmt.Sprintf("the cluster at %s has no %s %s%s", w.client.Where().Server, w.kind.Name, w, text.Suggest(w.name, names)), Next: "create it, or fix the target's `kustomization`",
	}}
}

// pipeline is the target's Kustomization, and the source that it names.
type pipeline struct {
	kustomization *watched

	mu     sync.Mutex
	source *watched
	// err says why the last refresh did not find both.
	err error
}

func newPipeline(client *cluster.Client, kustomization string) *pipeline {
	namespace, name, _ := strings.Cut(kustomization, "/")
	return &pipeline{kustomization: watch(client.In(namespace), flux.Kustomizations, name), err: errors.New("the cluster has not been asked yet")}
}

func (p *pipeline) refresh(ctx context.Context) {
	err := p.kustomization.refresh(ctx)
	if k, ok := p.kustomization.get().(*flux.Kustomization); err == nil && ok {
		if ref := k.Spec.SourceRef; ref.Kind != flux.GitRepositories.Name {
			err = &stack.Failure{Reason: fmt.Sprintf("%s applies the %s %s, and no Git repository", k.Title(), ref.Kind, ref.Name), Next: nameAnother}
		} else {
			err = p.watchSource(cmp.Or(ref.Namespace, k.Namespace), ref.Name).refresh(ctx)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if ctx.Err() == nil {
		p.err = err
	}
}

func (p *pipeline) watchSource(namespace, name string) *watched {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.source != nil {
		if p.source.String() == namespace+"/"+name {
			return p.source
		}
		p.source.mirror.Close()
	}
	p.source = watch(p.kustomization.client.In(namespace), flux.GitRepositories, name)
	return p.source
}

// ends holds both objects as they were at one moment.
type ends struct {
	kustomization *flux.Kustomization
	source        *flux.GitRepository
	sourceWatch   *watched
}

func (p *pipeline) ends() (e ends, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err != nil {
		return e, p.err
	}
	e.kustomization, _ = p.kustomization.get().(*flux.Kustomization)
	if e.source, _ = p.source.get().(*flux.GitRepository); e.kustomization == nil || e.source == nil {
		return ends{}, &missingError{stack.Failure{Reason: "the Kustomization " + p.kustomization.String() + ", or its source, has been removed"}}
	}
	e.sourceWatch = p.source
	return e, nil
}

func (p *pipeline) blocker() string {
	e, err := p.ends()
	if err != nil {
		return "waiting for Flux: " + stack.Reason(err)
	}
	for _, o := range []judged{e.source, e.kustomization} {
		if judgement := o.Judge(); judgement.Halt != nil {
			return "waiting for Flux: " + judgement.Detail
		} else if !judgement.Ready {
			return "waiting for " + o.Title() + ": " + judgement.Detail
		}
	}
	return ""
}

// judged is any of Flux's objects that has a status.
type judged interface {
	Judge() flux.Judgement
	Title() string
	Handled() bool
}
