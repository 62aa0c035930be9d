package gitops

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"tutti/internal/parallel"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/gitops/flux"
)

// Inventory adds the HelmReleases, and the stack's folder, to what the cluster has.
func (t *Target) Inventory(ctx context.Context, query target.InventoryQuery) (plan.Inventory, error) {
	var folder *plan.GitFolder
	var warnings []stack.Notice
	var folderErr error
	var fetch sync.WaitGroup
	if query.Preview && query.All && len(query.Spared) == 0 {
		fetch.Go(func() {
			folder, folderErr = t.findFolder(ctx, func(message string) { warnings = append(warnings, stack.Notice{Message: message}) })
		})
	}
	releases, releasesErr := t.describeReleases(ctx, query)
	inventory, err := t.Target.Inventory(ctx, query)
	fetch.Wait()
	inventory.Releases, inventory.Folder, inventory.Notices = append(releases, inventory.Releases...), folder, append(inventory.Notices, warnings...)
	return inventory, cmp.Or(releasesErr, err, folderErr)
}

func (t *Target) describeReleases(ctx context.Context, query target.InventoryQuery) ([]plan.HelmRelease, error) {
	releases := slices.DeleteFunc(t.releases.all(), func(release *flux.HelmRelease) bool {
		return !query.All && !slices.Contains(query.Services, release.Name) || slices.Contains(query.Spared, release.Name)
	})
	described := make([]plan.HelmRelease, len(releases))
	return described, parallel.Range(len(releases), func(n int) error {
		ordered, err := t.OrderedRelease(ctx, releases[n].Name)
		described[n] = ordered.Describe()
		described[n].ID, described[n].Controlled = string(releases[n].UID), true
		return err
	})
}

// findFolder returns nil where the folder is empty, or not known.
func (t *Target) findFolder(ctx context.Context, warn target.Progress) (*plan.GitFolder, error) {
	s, head, err := t.lookForRemoval(ctx, warn)
	if head == nil {
		return nil, advised(err)
	}
	if f, err := s.read(head); err != nil || len(f.objects) == 0 {
		return nil, err
	}
	return &plan.GitFolder{Path: s.Path(), Branch: s.Branch}, nil
}

// Provision uninstalls or halts a HelmRelease, and leaves all else to the cluster.
func (t *Target) Provision(ctx context.Context, wanted *stack.Stack, step plan.ResourceStep, reporter target.Reporter) error {
	if step.Kind != plan.Release || step.ID == "" { // only a HelmRelease has an id
		return t.Target.Provision(ctx, wanted, step, reporter)
	}
	release := t.releases.get(step.Name)
	if release == nil || string(release.UID) != step.ID {
		return nil
	}
	if step.Action == plan.Stop {
		return t.retire(ctx, target.Removal{Service: &stack.Service{Name: step.Name}, Reporter: reporter})
	}
	ordered, err := t.OrderedRelease(ctx, step.Name)
	if err != nil {
		return err
	}
	return t.uninstall(ctx, release, ordered)
}
