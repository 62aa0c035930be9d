package kube

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/session"
)

var _ interface {
	target.ProcessLister
	target.VolumeLister
} = (*Target)(nil)

// Processes implements target.ProcessLister. A cluster has no call for it, so it reads /proc inside each pod.
func (t *Target) Processes(ctx context.Context, instances []stack.Instance) map[string]target.ProcessTable {
	var mu sync.Mutex
	var execs errgroup.Group
	execs.SetLimit(8)
	tables := map[string]target.ProcessTable{}
	for _, instance := range instances {
		execs.Go(func() error {
			table, err := target.ProcessesInside(ctx, t, instance)
			if _, noShell := errors.AsType[*session.MissingError](err); noShell {
				table.Problem = "its image has no sh to list its processes with; `kubectl debug` brings one"
			} else if err != nil {
				table.Problem = t.Explain(err).Error()
			}
			mu.Lock()
			defer mu.Unlock()
			tables[instance.ID] = table
			return nil
		})
	}
	_ = execs.Wait() // each table has its own problem
	return tables
}

// Volumes implements target.VolumeLister, with the claims of the stack and of its Helm releases.
func (t *Target) Volumes(context.Context) (volumes []target.Volume, _ error) {
	objects, claims := t.owned(), map[string]*corev1.PersistentVolumeClaim{}
	for name := range t.releases() {
		objects = append(objects, t.claimsOfRelease(name)...)
	}
	for _, o := range objects {
		if cluster.KindOf(o) == cluster.Claims {
			claims[o.GetName()] = o.(*corev1.PersistentVolumeClaim)
		}
	}
	instances := t.view.All()
	for claim := range maps.Values(claims) {
		volume := target.Volume{Name: claim.Name, Driver: stack.Value(claim.Spec.StorageClassName), Scope: "global", Labels: claim.Labels, Status: string(claim.Status.Phase)}
		if size := claim.Status.Capacity.Storage(); !size.IsZero() {
			volume.Size = size.String()
		}
		for _, instance := range instances {
			if len(mountsOf(stack.Value(t.podOf(instance)).Spec, claim.Name)) > 0 && !slices.Contains(volume.Services, instance.Service) {
				volume.Services = append(volume.Services, instance.Service)
			}
		}
		volumes = append(volumes, volume)
	}
	return volumes, nil
}
