// Package gitops runs a stack on Kubernetes through a Git repository that Flux applies. Only Secrets, the lock and
// the stack's state go straight to the cluster, and all that is observed comes from there.
package gitops

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"

	"tutti/internal/host/proc"
	"tutti/internal/parallel"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/gitops/layout"
	"tutti/internal/target/gitops/repo"
	"tutti/internal/target/kube"
	"tutti/internal/target/kube/cluster"
)

// Type is the target type gitops.
var Type = target.Type{Name: stack.GitOps, Open: Open, Capabilities: kube.Type.Capabilities}

// Target is one stack in one folder of a repository, and in one namespace.
type Target struct {
	*kube.Target
	stack    string
	view     *target.View
	client   *cluster.Client
	clone    *repo.Copy
	pipeline *pipeline
	releases *releases

	mu    sync.Mutex
	route stack.Route
	env   proc.Env
	// observed is the head that the last plan was made from, until something is pushed.
	observed *repo.Snapshot
	// behind holds the services that the cluster did not then have as the repository says.
	behind map[string]bool
}

// It also has the optional interfaces of kube.Target.
var _ target.Applier = (*Target)(nil)

// Open calls nothing yet.
func Open(options target.Options) (target.Target, error) {
	client := cluster.New(*options.Cluster, options.Env)
	t := &Target{
		stack: options.Stack, view: options.View, route: options.Cluster.Route, env: options.Env, behind: map[string]bool{},
		clone:  repo.NewCopy(filepath.Join(options.Dir, "repository"), layout.Reads),
		client: client, pipeline: newPipeline(client, options.Cluster.Route.Kustomization), releases: newReleases(client, options.Stack),
	}
	t.Target = kube.OpenWith(options, client, t.releases)
	return t, nil
}

// Reach implements target.Orchestrator.
func (t *Target) Reach(at target.Cluster, env proc.Env) error {
	if err := t.Target.Reach(at, env); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.route, t.env = at.Route, env
	return nil
}

// Refresh does without Flux's own objects, which only a change needs.
func (t *Target) Refresh(ctx context.Context) error {
	var flux sync.WaitGroup
	defer flux.Wait()
	flux.Go(func() { t.pipeline.refresh(ctx) })
	return cmp.Or(t.Explain(t.releases.mirror.Refresh(ctx)), t.Target.Refresh(ctx))
}

// Blocker implements target.Applier.
func (t *Target) Blocker() string { return t.pipeline.blocker() }

// Review implements target.Target.
func (t *Target) Review(wanted *stack.Stack) []stack.Notice {
	notices := t.Target.Review(wanted)
	for _, name := range wanted.Names() {
		if service := wanted.Services[name]; service.IsChart() && wanted.Away != nil {
			notices = append(notices, reviewChart(service)...)
		}
	}
	return notices
}

// Validate also refuses a route that does not lead to the cluster.
func (t *Target) Validate(ctx context.Context, wanted *stack.Stack) error {
	err := parallel.Each([]func() error{
		func() error { return t.Target.Validate(ctx, wanted) },
		func() error { return t.validateReleases(ctx, wanted) },
		func() error {
			_, _, err := t.look(ctx, nil)
			return err
		},
	}, func(check func() error) error { return check() })
	return advised(err)
}

// advised puts the hint into the words of an error that no task will show.
func advised(err error) error {
	if _, ok := errors.AsType[*stack.Failure](err); ok {
		return errors.New(stack.Advice(err))
	}
	return err
}

// Render implements target.Orchestrator.
func (t *Target) Render(wanted *stack.Stack) error {
	if wanted.Away == nil {
		return nil
	}
	for _, service := range wanted.Services {
		if service.Tutti.Job == stack.JobAlways {
			service.Tutti.Job = stack.JobOnChange
		}
	}
	if err := t.Target.Render(wanted); err != nil {
		return err
	}
	for _, service := range wanted.Services {
		if service.IsChart() {
			if err := t.renderChart(service, wanted.Away.Credentials); err != nil {
				return err
			}
		}
	}
	return nil
}

// Apply replaces pods, which changes nothing that the repository says.
func (t *Target) Apply(ctx context.Context, change target.Change) ([]string, error) {
	if change.Step.Action == plan.Remove {
		return nil, t.End(ctx, target.Removal{Action: plan.Remove, Service: change.Service, Whole: true, Grace: change.Grace, Reporter: change.Reporter})
	}
	change.Step.Order.Apply, change.Step.Order.Replicas = false, nil
	return t.Target.Apply(ctx, change)
}

// End does not stop a release, which Flux would start again. A removal also takes what a Kustomization that does not
// prune has left.
func (t *Target) End(ctx context.Context, removal target.Removal) error {
	release := t.releases.get(removal.Service.Name)
	switch running := release != nil && !isKept(release); {
	case removal.Action == plan.Stop && running:
		return errors.New("Flux keeps a release running; `tutti down " + release.Name + "` removes it")
	case removal.Action == plan.Remove && removal.Whole && (running || removal.Service.IsChart()):
		if err := t.retire(ctx, removal); err != nil {
			return err
		}
		removal.Instances = slices.DeleteFunc(slices.Clone(removal.Instances), func(i stack.Instance) bool { return !i.Stopping })
	}
	return t.Target.End(ctx, removal)
}
