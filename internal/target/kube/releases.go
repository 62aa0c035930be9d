package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"tutti/internal/host/proc"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/helm"
	"tutti/internal/target/kube/observe"
)

// charts is what a target knows of the stack's Helm releases. Their Secrets have the stack's labels.
type charts struct {
	// mirror has the whole namespace, since a chart labels its pods as it likes. It is listed only once there is a release.
	mirror   *cluster.Mirror
	listed   atomic.Bool
	observer helm.Observer
	releaser Releaser
	// env is that of the last command, which helm runs in.
	env atomic.Pointer[proc.Env]
}

// Releaser stands in for helm, where a controller makes a stack's releases.
type Releaser interface {
	// Releases gives the controller's word on each, by service.
	Releases() map[string]stack.Workload
	// Changed returns a channel that closes when that may have changed.
	Changed() <-chan struct{}
}

func (c *charts) ordered() map[string]stack.Workload {
	if c.releaser == nil {
		return nil
	}
	return c.releaser.Releases()
}

func (c *charts) ordersChanged() <-chan struct{} {
	if c.releaser == nil {
		return nil
	}
	return c.releaser.Changed()
}

func newCharts(client *cluster.Client, env proc.Env) *charts {
	c := &charts{mirror: cluster.NewMirror(client,
		cluster.Source{Kind: cluster.Deployments, Selector: helm.Managed},
		cluster.Source{Kind: cluster.StatefulSets, Selector: helm.Managed},
		cluster.Source{Kind: cluster.DaemonSets, Selector: helm.Managed, Optional: true},
		cluster.Source{Kind: cluster.ReplicaSets},
		cluster.Source{Kind: cluster.Jobs},
		cluster.Source{Kind: cluster.Pods},
		cluster.Source{Kind: cluster.Claims},
	)}
	c.env.Store(&env)
	return c
}

func (c *charts) refresh(ctx context.Context) error {
	c.listed.Store(true)
	return c.mirror.Refresh(ctx)
}

// servers lists a release's workloads, without its Jobs.
func (c *charts) servers(release string) (workloads []cluster.Object) {
	for _, kind := range []*cluster.Kind{cluster.Deployments, cluster.StatefulSets, cluster.DaemonSets} {
		workloads = append(workloads, without[cluster.Object](c.mirror, kind, func(o cluster.Object) bool { return helm.ReleaseOf(o) != release })...)
	}
	return workloads
}

func (c *charts) statefulSets(release string) []*appsv1.StatefulSet {
	return without[*appsv1.StatefulSet](c.mirror, cluster.StatefulSets, func(o cluster.Object) bool { return helm.ReleaseOf(o) != release })
}

// releases returns the latest revision of each of the stack's.
func (t *Target) releases() map[string]helm.Revision {
	return helm.Latest(cluster.All[*corev1.Secret](t.mirror, cluster.Secrets))
}

func (t *Target) refreshCharts(ctx context.Context) error {
	if len(t.releases())+len(t.charts.ordered()) == 0 && !t.charts.listed.Load() {
		return nil
	}
	return t.charts.refresh(ctx)
}

// observeCharts adds the releases to what has been seen. A service's own workload comes before a release of its name.
func (t *Target) observeCharts(seen *observe.Observation) {
	releases, ordered, m := t.releases(), t.charts.ordered(), t.charts.mirror
	if err := m.Err(); err != nil {
		for name, told := range ordered {
			seen.Workloads[name] = &told
		}
		for name, revision := range releases {
			seen.Workloads[name] = &stack.Workload{Service: name, Digest: revision.Digest(), Verdict: stack.Verdict{State: stack.Unknown, Reason: t.Explain(err).Error()}}
		}
		return
	}
	objects := observe.Objects{
		Deployments: cluster.All[*appsv1.Deployment](m, cluster.Deployments), ReplicaSets: cluster.All[*appsv1.ReplicaSet](m, cluster.ReplicaSets),
		StatefulSets: cluster.All[*appsv1.StatefulSet](m, cluster.StatefulSets), DaemonSets: cluster.All[*appsv1.DaemonSet](m, cluster.DaemonSets),
		Jobs: cluster.All[*batchv1.Job](m, cluster.Jobs), Pods: cluster.All[*corev1.Pod](m, cluster.Pods),
		Claims: cluster.All[*corev1.PersistentVolumeClaim](m, cluster.Claims), Events: cluster.All[*corev1.Event](t.mirror, cluster.Events),
	}
	var found observe.Observation
	if t.charts.releaser != nil {
		found = t.charts.observer.ObserveOrdered(ordered, objects, time.Now())
	} else {
		found = t.charts.observer.Observe(releases, objects, time.Now())
	}
	maps.Copy(found.Workloads, seen.Workloads)
	seen.Workloads, seen.Instances = found.Workloads, append(seen.Instances, found.Instances...)
	if !found.Again.IsZero() && (seen.Again.IsZero() || found.Again.Before(seen.Again)) {
		seen.Again = found.Again
	}
}

func (t *Target) findHelm() (helm.Program, error) {
	return helm.Find(*t.charts.env.Load(), t.client.Where())
}

// validateCharts refuses, before anything has changed, the charts that cannot be installed.
func (t *Target) validateCharts(ctx context.Context, wanted *stack.Stack) error {
	for _, name := range wanted.Names() {
		if service := wanted.Services[name]; !service.IsChart() || t.charts.releaser != nil || t.releases()[name].Digest() == service.Digest() {
			continue
		}
		_, err := t.findHelm()
		if err == nil {
			err = t.ValidateRelease(ctx, name)
		}
		if _, ok := errors.AsType[*stack.Failure](err); ok {
			return stack.Invalidf("%s: %s", name, stack.Advice(err))
		} else if err != nil {
			return t.Explain(err)
		}
	}
	return nil
}

// storedRevision returns the latest of a release, whoever has installed it. It has no Secret if there is none.
func (t *Target) storedRevision(ctx context.Context, name string) (helm.Revision, error) {
	objects, _, err := t.client.List(ctx, cluster.Secrets, helm.Named(name))
	var secrets []*corev1.Secret
	for _, o := range objects {
		secrets = append(secrets, o.(*corev1.Secret))
	}
	return helm.Latest(secrets)[name], err
}

// ValidateRelease fails if someone else has a release of a name.
func (t *Target) ValidateRelease(ctx context.Context, name string) error {
	theirs, err := t.storedRevision(ctx, name)
	if theirs.Secret != nil && !t.isOurs(theirs.Secret) {
		return &stack.Failure{
			Reason: fmt.Sprintf("the Helm release %s is in the namespace %s already, and is not this stack's", name, t.client.Namespace),
			Next:   "uninstall it, rename the service, or set another `namespace` on the target",
		}
	}
	return err
}

// chart notes how a wanted release stands.
func (s *observation) chart(name string) {
	state := plan.WorkloadState{Workload: s.view.Workload(name)}
	if r, exists := s.releases()[name]; exists && !r.MadeByTutti() {
		state.Drift = []stack.Change{{Field: "release", From: fmt.Sprintf("revision %d, made with helm", r.Number()), To: "as the file has it"}}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.found.Services[name] = state
}

// findOrphanedCharts passes over a release that is only kept for its data.
func (s *observation) findOrphanedCharts() {
	for name, revision := range s.releases() {
		if s.wanted.Services[name] != nil {
			continue
		}
		content, _ := revision.Content() // one that cannot be read counts as holding data
		if !content.HoldsData || slices.ContainsFunc(s.view.Replicas(name), stack.Instance.Live) {
			s.found.Services[name] = plan.WorkloadState{Workload: s.view.Workload(name)}
		}
	}
}
