package kube

import (
	"context"
	"maps"
	"slices"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/manifest"
)

// Inventory leaves out the namespace, which may hold what is not the stack's.
func (t *Target) Inventory(ctx context.Context, query target.InventoryQuery) (inventory plan.Inventory, _ error) {
	releases := t.releases()
	for _, name := range slices.Sorted(maps.Keys(releases)) {
		content, _ := releases[name].Content() // one that cannot be read counts as holding data
		release := t.describeRelease(name, content)
		for _, claim := range t.claimsOfRelease(name) {
			if !isOwned(claim) && !content.TakesAlong(claim) {
				release.Left = append(release.Left, releaseClaim(name, claim))
			}
		}
		inventory.Releases = append(inventory.Releases, release)
	}
	borrowed := borrowedBy(query.Last)
	for _, o := range t.owned() {
		switch isClaim := cluster.KindOf(o) == cluster.Claims; {
		case isData(o) && !isClaim:
			inventory.Passwords = append(inventory.Passwords, itemOf(o))
		case borrowed[refOf(o)]:
			inventory.Borrowed = append(inventory.Borrowed, itemOf(o))
		case isData(o):
			inventory.Claims = append(inventory.Claims, claimItem(o, query.Resources))
		default:
			inventory.Objects = append(inventory.Objects, itemOf(o))
		}
	}
	if len(query.Images) > 0 {
		inventory.Notices = []stack.Notice{{Message: "--rmi has no effect on a cluster, whose nodes remove unused images by themselves"}}
	}
	if !query.Preview || !query.Deletes || len(inventory.Claims)+len(releases) == 0 {
		return inventory, nil
	}
	holds, err := t.claimHolds(ctx)
	for name, hold := range holds {
		inventory.Hold(plan.Claim, name, hold)
	}
	return inventory, t.Explain(err)
}

func itemOf(o cluster.Object) plan.Item {
	data := plan.Data{Deletion: plan.Deletion{Kind: refOf(o).Kind, Name: o.GetName()}, Volume: o.GetAnnotations()[annotationVolume], Service: serviceOf(o)}
	return plan.Item{Data: data, ID: string(o.GetUID())}
}

func claimItem(claim cluster.Object, resources []*stack.Service) plan.Item {
	item := itemOf(claim)
	item.Kind = plan.Claim
	for _, resource := range resources {
		if manifest.ResourceClaim(resource) == item.Name {
			item.Service = resource.Name
		}
	}
	return item
}

// Provision removes or disowns something that the stack no longer needs. What has become someone else's stays.
func (t *Target) Provision(ctx context.Context, _ *stack.Stack, step plan.ResourceStep, _ target.Reporter) error {
	ref := manifest.Ref{Kind: step.Kind, Name: step.Name}
	switch step.Kind {
	case plan.Release:
		return t.Explain(t.removeRelease(ctx, step.Name))
	case plan.Claim:
		ref.Kind = manifest.KindClaim
	}
	switch live := t.live(ref); {
	case live == nil, !isOwned(live), step.ID != "" && step.ID != string(live.GetUID()):
		return nil
	case step.Action == plan.Disown:
		return t.Explain(t.disown(ctx, live))
	case step.Kind == plan.Claim:
		return t.Explain(t.deleteClaim(ctx, live))
	default:
		return t.Explain(t.delete(ctx, live))
	}
}

// deleteClaim returns a plan.Hold if someone else's pod has it mounted. A cluster would take the removal, and carry
// it out whenever that pod ends.
func (t *Target) deleteClaim(ctx context.Context, claim cluster.Object) error {
	holds, err := t.claimHolds(ctx)
	if err != nil {
		return err
	}
	if hold, held := holds[claim.GetName()]; held {
		return hold
	}
	if err := t.fence(ctx); err != nil {
		return err
	}
	if err := t.client.Delete(ctx, claim, nil); err != nil {
		return refusal(refOf(claim), err)
	}
	return t.awaitGone(ctx, claim)
}
