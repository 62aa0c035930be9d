package core

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"tutti/internal/core/journal"
	"tutti/internal/parallel"
	"tutti/internal/plan"
	"tutti/internal/resource"
	"tutti/internal/resource/cloud"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// bucketToDrop returns a bucket's spec as it was made, but with the profile that the file has now.
func (c *controller) bucketToDrop(p provision, request Request) *stack.Service {
	now := request.Resources[p.Spec.Name]
	if now == nil {
		now = stack.Value(request.Stack).Services[p.Spec.Name]
	}
	if now == nil || c.manager.provisionKey(now) != c.manager.provisionKey(p.Spec) || now.Provider.Bucket.Where.Profile == "" {
		return p.Spec
	}
	spec, provider, bucket := *p.Spec, *p.Spec.Provider, *p.Spec.Provider.Bucket
	spec.Provider, provider.Bucket, bucket.Where.Profile = &provider, &bucket, now.Provider.Bucket.Where.Profile
	return &spec
}

// bucketDeletion is a cloud's bucket that a request deletes, with what is known of it.
type bucketDeletion struct {
	provision
	answer cloud.Answer
	err    error
}

// bucketDeletions holds them by their provisions' keys.
type bucketDeletions map[string]*bucketDeletion

// inspectBuckets looks into the buckets that a request would delete.
func (c *controller) inspectBuckets(ctx context.Context, request Request) bucketDeletions {
	doomed := bucketDeletions{}
	if request.Kind != Down {
		return doomed
	}
	for _, p := range c.endingOf(request).deprovisioned {
		if p.Site != nil {
			doomed[c.manager.provisionKey(p.Spec)] = &bucketDeletion{provision: p}
		}
	}
	_ = parallel.Each(slices.Collect(maps.Values(doomed)), func(b *bucketDeletion) error { // each holds its error
		b.answer, b.err = c.askCloud(ctx, request, c.bucketToDrop(b.provision, request), cloud.Question{Action: cloud.Inspect, Site: b.Site})
		return nil
	})
	return doomed
}

// fate words what becomes of the bucket.
func (b *bucketDeletion) fate() (plan.Action, string) {
	switch it := "the " + b.Site.String() + madeBy(b.answer); {
	case b.err != nil:
		return plan.Remove, it + ", is to be deleted, which would fail: " + stack.Advice(b.err)
	case b.answer.State == cloud.Absent:
		return plan.Remove, it + ", is gone already, and is forgotten"
	case b.answer.State != cloud.Owned:
		return plan.Keep, notOurs(b.Site)
	case b.answer.HoldsObjects:
		return plan.Remove, it + ", is deleted with all its objects"
	default:
		return plan.Remove, it + ", is empty, and is deleted"
	}
}

func notOurs(site *cloud.Site) string {
	return "the " + site.Name() + " is no longer this stack's, so it is left as it is"
}

// checkBuckets stops a `down -v` that would delete objects, or a colleague's bucket, unasked. A bucket that cannot be
// looked into fails by itself later, and keeps no other service from going.
func (c *controller) checkBuckets(ctx context.Context, request Request, doomed bucketDeletions) error {
	full := c.fullServers(ctx, request)
	for _, bucket := range doomed {
		if worth := bucket.answer.Worth(); worth != "" {
			full = append(full, "the "+bucket.Site.Name()+" in "+bucket.Site.Holder()+" "+worth)
		}
	}
	if slices.Sort(full); len(full) == 0 {
		return nil
	}
	return stack.Invalidf("%s; pass --yes to delete all that for good, or leave out -v to keep it", strings.Join(slices.Compact(full), "; "))
}

// fullServers describes the local buckets whose objects a `down` would delete, as far as their servers run to be asked.
func (c *controller) fullServers(ctx context.Context, request Request) (full []string) {
	if !request.Volumes {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	scope := c.scopeOf(request)
	for name, record := range c.allRecords() {
		if provider := record.Spec.Provider; !provider.OwnServer() || provider.Type != resource.Bucket || !scope.drops(name) {
			continue
		}
		for _, server := range c.view.Replicas(name) {
			if server.Phase != stack.PhaseRunning {
				continue
			}
			if code, err := c.target.Exec(ctx, server, target.Command{Args: resource.HoldsObjects}, target.Streams{}); err == nil && code == 0 {
				full = append(full, "the bucket of "+name+" holds objects")
			}
		}
	}
	return full
}

func (op *operation) dropBucket(ctx context.Context, p provision, t *journal.Task) error {
	t.Progress("deleting the " + p.Site.String())
	// What is half emptied has to be looked at again.
	if err := op.stack.changeProvision(p.Spec, func(p *provision) { p.Done = "" }); err != nil {
		return err
	}
	answer, err := op.stack.askCloud(ctx, op.request, op.stack.bucketToDrop(p, op.request), cloud.Question{Action: cloud.Delete, Site: p.Site, Force: op.request.Yes})
	if err != nil {
		return err
	}
	if answer.State == cloud.Foreign || answer.State == cloud.Hidden {
		op.journal.Notice(stack.Notice{Service: p.Spec.Name, Message: notOurs(p.Site)})
	}
	return op.stack.forget(p.Spec)
}
