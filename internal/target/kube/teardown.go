package kube

import (
	"context"
	"maps"
	"slices"

	"tutti/internal/parallel"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/manifest"
)

// estate is the stack's objects, by what a teardown does with them.
type estate struct {
	// going and claims are removed. borrowed are no longer the stack's, and passwords last as long as any claim.
	going, claims, borrowed, passwords []cluster.Object
	left                               target.Leftovers
	// mounted maps the claims that are left only because someone else uses them to the pods that do.
	mounted map[string]string
}

// sortOut changes nothing. adopted are claims that the stack does not own yet, but will.
func (t *Target) sortOut(ctx context.Context, options target.TeardownOptions, adopted []cluster.Object) (e estate, err error) {
	borrowed := borrowedBy(options.Last)
	for _, o := range t.owned() {
		switch {
		case len(options.Spared) > 0 && (cluster.KindOf(o) != cluster.Claims || slices.Contains(options.Spared, serviceOf(o))):
		case isData(o) && cluster.KindOf(o) != cluster.Claims:
			e.passwords = append(e.passwords, o)
		case borrowed[refOf(o)]:
			e.borrowed = append(e.borrowed, o)
		case !isData(o):
			e.going = append(e.going, o)
		case options.Drop.Takes(dataOf(o, options)):
			e.claims = append(e.claims, o)
		default:
			e.left.Volumes = append(e.left.Volumes, o.GetName())
		}
	}
	e.claims, e.mounted, err = t.spareMounted(ctx, append(e.claims, adopted...), &e.left)
	if len(options.Images) > 0 {
		e.left.Notices = append(e.left.Notices, stack.Notice{Message: "--rmi has no effect on a cluster, whose nodes remove unused images by themselves"})
	}
	return e, err
}

// dataOf describes a claim or a password.
func dataOf(o cluster.Object, options target.TeardownOptions) target.Data {
	data := target.Data{Deletion: plan.Deletion{Kind: refOf(o).Kind, Name: o.GetName()}, Volume: o.GetAnnotations()[annotationVolume], Service: serviceOf(o)}
	if cluster.KindOf(o) != cluster.Claims {
		return data
	}
	data.Kind = plan.Claim
	for _, resource := range options.Resources {
		if manifest.ResourceClaim(resource) == data.Name {
			data.Service = resource.Name
		}
	}
	return data
}

func (e estate) dropsPassword(o cluster.Object, options target.TeardownOptions) bool {
	return len(e.left.Volumes) == 0 && options.Drop.Takes(dataOf(o, options))
}

// Teardown leaves the namespace, which may hold what is not the stack's.
func (t *Target) Teardown(ctx context.Context, options target.TeardownOptions) (target.Leftovers, error) {
	kept, err := t.dropReleases(ctx, options)
	if err != nil {
		return target.Leftovers{}, t.explain(err)
	}
	e, err := t.sortOut(ctx, options, nil)
	if e.left.Resources = kept; err != nil {
		return e.left, t.explain(err)
	}
	for _, o := range e.borrowed {
		if err := t.disown(ctx, o); err != nil {
			return e.left, t.explain(err)
		}
	}
	if err := parallel.Each(e.going, func(o cluster.Object) error { return t.delete(ctx, o) }); err != nil {
		return e.left, t.explain(err)
	}
	if err := parallel.Each(e.claims, func(claim cluster.Object) error {
		if err := t.fence(ctx); err != nil {
			return err
		}
		if err := t.client.Delete(ctx, claim, nil); err != nil {
			return refusal(manifest.RefOf(claim), err)
		}
		if err := t.awaitGone(ctx, claim); err != nil {
			return err
		}
		options.Progress(plan.Claim + " " + claim.GetName())
		return nil
	}); err != nil {
		return e.left, t.explain(err)
	}
	passwords := slices.DeleteFunc(e.passwords, func(o cluster.Object) bool { return !e.dropsPassword(o, options) })
	return e.left, t.explain(parallel.Each(passwords, func(o cluster.Object) error { return t.delete(ctx, o) }))
}

// PlanRemoval implements target.Target. A service's own objects go with it, and are not listed.
func (t *Target) PlanRemoval(ctx context.Context, removals []target.Removal, teardown *target.TeardownOptions) (steps []plan.ResourceStep, _ target.Leftovers, _ error) {
	whole := map[string]bool{}
	for _, removal := range removals {
		whole[removal.Service.Name] = removal.Whole
	}
	add := func(kind, name string, action plan.Action, reason string) {
		steps = append(steps, plan.ResourceStep{Kind: kind, Name: name, Action: action, Reason: reason})
	}
	var adopted []cluster.Object
	var kept []string
	releases, options := t.releases(), stack.Value(teardown)
	for _, name := range slices.Sorted(maps.Keys(releases)) {
		switch holds, drops := holdsData(releases[name]), options.Drop.Takes(releaseData(name)); {
		case slices.Contains(options.Spared, name):
		case holds && drops:
			content, _ := releases[name].Content() // helm names one that cannot be read
			steps = append(steps, t.deletingRelease(name, content, "helm")...)
			adopted = append(adopted, slices.DeleteFunc(t.claimsOfRelease(name), func(claim cluster.Object) bool {
				return isOwned(claim) || content.TakesAlong(claim)
			})...)
		case !holds && (whole[name] || options.Drop != nil):
			add(plan.Release, name, plan.Remove, "helm uninstalls it")
		case whole[name] || teardown != nil:
			add(plan.Release, name, plan.Keep, plan.KeepsData)
			kept = append(kept, name)
		}
	}
	if teardown == nil {
		return steps, target.Leftovers{}, nil
	}
	e, err := t.sortOut(ctx, *teardown, adopted)
	for _, o := range slices.Concat(e.going, e.borrowed) {
		switch ref := refOf(o); {
		case whole[serviceOf(o)] && !isData(o):
		case slices.Contains(e.borrowed, o):
			add(ref.Kind, ref.Name, plan.Keep, "the file has come to call it external")
		default:
			add(ref.Kind, ref.Name, plan.Remove, "the stack goes down")
		}
	}
	for _, claim := range e.claims {
		steps = append(steps, plan.Deleting(plan.Claim, claim.GetName(), plan.DeletesData))
	}
	for _, name := range e.left.Volumes {
		if pod := e.mounted[name]; pod != "" {
			steps = append(steps, plan.ResourceStep{Kind: plan.Claim, Name: name, Action: plan.Keep, Reason: "the pod " + pod + ", outside this stack, has it mounted", Held: true})
		} else {
			add(plan.Claim, name, plan.Keep, teardown.WhyKept())
		}
	}
	for _, o := range e.passwords {
		if ref := refOf(o); e.dropsPassword(o, options) {
			steps = append(steps, plan.Deleting(ref.Kind, ref.Name, "it goes with the data that it is the key to"))
		} else {
			add(ref.Kind, ref.Name, plan.Keep, "it lasts as long as the data that it is the key to")
		}
	}
	e.left.Resources = kept
	return steps, e.left, t.explain(err)
}
