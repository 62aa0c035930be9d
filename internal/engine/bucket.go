package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"slices"
	"strings"
	"time"

	"tutti/internal/parallel"
	"tutti/internal/plan"
	"tutti/internal/proc"
	"tutti/internal/resource"
	"tutti/internal/resource/cloud"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// askCloud asks about a cloud's bucket with the credentials of a request's caller. A fault becomes a *stack.Failure.
func (r *runner) askCloud(ctx context.Context, request Request, spec *stack.Service, question cloud.Question) (cloud.Answer, error) {
	if isRemnant(request.Env) {
		return cloud.Answer{}, &stack.Failure{Service: spec.Name, Reason: "its bucket needs your cloud credentials, which only a command brings", Next: "run the command again; for the dashboard, run `tutti ui` again"}
	}
	question.Bucket, question.Owner = *spec.Provider.Bucket, r.bucketOwner(spec)
	answer, err := cloud.Ask(ctx, request.Env, question)
	if fault, ok := errors.AsType[*cloud.Fault](err); ok {
		err = &stack.Failure{Service: spec.Name, Reason: fault.Reason, Next: fault.Next}
	}
	return answer, err
}

// isRemnant is true of what is stored of an environment, on which a new daemon finishes an operation or serves the
// dashboard. That would lead to the default profile, which may be another account than the user meant.
func isRemnant(env proc.Env) bool {
	rest := slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return strings.HasPrefix(entry, "KUBECONFIG=") })
	return len(rest.Storable()) == len(rest)
}

func (r *runner) bucketOwner(spec *stack.Service) cloud.Owner {
	owner := cloud.Owner{Stack: r.snapshot().Name, Service: spec.Name, Place: string(stack.Local)}
	if _, cluster, away := strings.Cut(r.id, "@"); away {
		owner.Place = "cluster-" + cluster
		return owner
	}
	owner.Person, _ = os.Hostname() // these only make a clash of names less likely
	if person, err := user.Current(); err == nil {
		owner.Person += "/" + person.Username
	}
	return owner
}

func (r *runner) hasCloudBucket() bool {
	return slices.ContainsFunc(r.allProvisions(), func(p provision) bool { return p.Site != nil })
}

// recheckPatience is short, since the stack starts with no answer too.
const recheckPatience = 10 * time.Second

// recheckBuckets makes those due that have gone, or become another's, since they were provided. Where the cloud does
// not tell, as with no network, that is only said.
func (r *runner) recheckBuckets(ctx context.Context, request Request, wanted *stack.Stack, due map[string]plan.Step) (notices []stack.Notice) {
	names := slices.DeleteFunc(wanted.Names(), func(name string) bool {
		_, isDue := due[name]
		return isDue || !wanted.Services[name].IsCloudBucket()
	})
	if len(names) == 0 || request.Kind != Up || request.Cause != "" || request.Plan.NoStart || isRemnant(request.Env) {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, recheckPatience, fmt.Errorf("the cloud did not answer in %s", recheckPatience))
	defer cancel()
	answers, faults := make([]cloud.Answer, len(names)), make([]error, len(names))
	_ = parallel.Range(len(names), func(i int) error { // each has its own fault
		spec := wanted.Services[names[i]]
		answers[i], faults[i] = r.askCloud(ctx, request, spec, cloud.Question{Action: cloud.Survey, Site: r.provisionOf(spec).Site})
		return nil
	})
	for i, name := range names {
		switch answers[i].State {
		case cloud.Owned:
		case "":
			notices = append(notices, stack.Notice{Service: name, Message: "its bucket is taken to be there still, but cannot be checked: " + stack.Advice(faults[i])})
		default:
			due[name] = plan.Step{Action: plan.Create}
		}
	}
	return notices
}

// surveyBucket finds a bucket where it was. One that is not there binds new settings to nothing.
func (r *runner) surveyBucket(ctx context.Context, request Request, spec *stack.Service) (cloud.Answer, error) {
	p := r.provisionOf(spec)
	answer, err := r.askCloud(ctx, request, spec, cloud.Question{Action: cloud.Survey, Site: p.Site})
	if p.Site != nil && answer.State == cloud.Absent && p.Done != spec.Digest() {
		return r.askCloud(ctx, request, spec, cloud.Question{Action: cloud.Survey})
	}
	return answer, err
}

// surveyBuckets has each due step of a cloud's bucket say where that is, or is going to be, and returns those sites.
func (r *runner) surveyBuckets(ctx context.Context, request Request, wanted *stack.Stack, due map[string]plan.Step) (map[string]cloud.Site, error) {
	names := slices.DeleteFunc(wanted.Names(), func(name string) bool {
		_, isDue := due[name]
		return !isDue || !wanted.Services[name].IsCloudBucket() || request.Plan.NoStart
	})
	answers := make([]cloud.Answer, len(names))
	if err := parallel.Range(len(names), func(i int) (err error) {
		answers[i], err = r.surveyBucket(ctx, request, wanted.Services[names[i]])
		return err
	}); err != nil {
		return nil, err
	}
	sites := map[string]cloud.Site{}
	for i, name := range names {
		step, site := due[name], answers[i].Site
		switch answers[i].State {
		case cloud.Owned:
			if step.Reason = "it has the " + site.String() + madeBy(answers[i]); step.Action == plan.Create {
				step.Action = plan.Start
			}
		case cloud.Hidden:
			step.Action, step.Reason = plan.Create, "a private "+site.String()+"; the name cannot be looked up, so it may be taken"
		default:
			step.Action, step.Reason = plan.Create, "a private "+site.String()
			if r.provisionOf(wanted.Services[name]).Result != nil {
				step.Reason += "; the one that it had is gone"
			}
		}
		due[name], sites[name] = step, site
	}
	return sites, nil
}

func madeBy(answer cloud.Answer) string {
	if answer.Shared {
		return ", which another user or machine has made"
	}
	return ""
}

// namesBucket reports whether a service has a site's bucket by its name, as one that was renamed does.
func namesBucket(wanted *stack.Stack, site *cloud.Site) bool {
	return site != nil && slices.ContainsFunc(slices.Collect(maps.Values(wanted.Services)), func(s *stack.Service) bool {
		return s.IsCloudBucket() && s.Provider.Bucket.Where.Cloud == site.Cloud && s.Provider.Bucket.Name == site.Bucket
	})
}

// summonedBuckets names the clouds' buckets that the stacks which an `up` starts on demand would make.
func (r *runner) summonedBuckets(ctx context.Context, request Request) (notices []stack.Notice, err error) {
	for _, name := range slices.Sorted(maps.Keys(request.Needs)) {
		other, wanted := r.neighbour(name), request.Needs[name].Stack
		if !other.snapshot().Down || !slices.ContainsFunc(slices.Collect(maps.Values(wanted.Services)), (*stack.Service).IsCloudBucket) {
			continue
		}
		if err := other.open(nil); err != nil {
			return nil, err
		}
		due := other.dueProviders(wanted, Request{Kind: Up})
		sites, err := other.surveyBuckets(ctx, request, wanted, due)
		if err != nil {
			return nil, fmt.Errorf("the stack %s: %w", name, withAdvice(err))
		}
		for _, service := range slices.Sorted(maps.Keys(sites)) {
			if due[service].Action == plan.Create {
				notices = append(notices, stack.Notice{Message: "the stack " + name + " creates " + due[service].Reason})
			}
		}
	}
	return notices, nil
}

// withAdvice puts a failure's next step into its one line.
func withAdvice(err error) error {
	if failure, ok := errors.AsType[*stack.Failure](err); ok {
		return errors.New(failure.Service + ": " + stack.Advice(failure))
	}
	return err
}

// provideBucket makes a bucket where the plan has said.
func (op *operation) provideBucket(ctx context.Context, spec *stack.Service, t *task) error {
	before := op.provisionOf(spec)
	site, planned := op.sites[spec.Name]
	if !planned { // as with `start`
		answer, err := op.surveyBucket(ctx, op.request, spec)
		if site = answer.Site; err != nil {
			return err
		}
	}
	t.progress("providing the " + site.String())
	if err := op.changeProvision(spec, func(p *provision) { p.Spec, p.Begun, p.Done, p.Site = spec, true, "", &site }); err != nil {
		return err
	}
	if err := op.persist(ctx); err != nil {
		return err
	}
	answer, err := op.askCloud(ctx, op.request, spec, cloud.Question{Action: cloud.Create, Site: &site})
	if err != nil {
		if stack.Value(answer.Fault).Refused && before.Site == nil && answer.State != cloud.Owned { // there is nothing to remember
			_ = op.forget(spec) // `down -v` does that otherwise
		}
		return err
	}
	return op.changeProvision(spec, func(p *provision) { p.Site, p.Result, p.Done = &answer.Site, new(answer.Site.Result()), spec.Digest() })
}

// bucketToDrop returns a bucket's spec as it was made, but with the profile that the file has now.
func (r *runner) bucketToDrop(p provision, request Request) *stack.Service {
	now := request.Resources[p.Spec.Name]
	if now == nil {
		now = stack.Value(request.Stack).Services[p.Spec.Name]
	}
	if now == nil || r.engine.provisionKey(now) != r.engine.provisionKey(p.Spec) || now.Provider.Bucket.Where.Profile == "" {
		return p.Spec
	}
	spec, provider, bucket := *p.Spec, *p.Spec.Provider, *p.Spec.Provider.Bucket
	spec.Provider, provider.Bucket, bucket.Where.Profile = &provider, &bucket, now.Provider.Bucket.Where.Profile
	return &spec
}

// doomedBucket is a cloud's bucket that a request deletes, with what is known of it.
type doomedBucket struct {
	provision
	answer cloud.Answer
	err    error
}

// doomedBuckets looks into the buckets that a `down` would delete, and returns them by their provisions' keys.
func (r *runner) doomedBuckets(ctx context.Context, request Request) map[string]*doomedBucket {
	doomed := map[string]*doomedBucket{}
	for _, p := range r.allProvisions() {
		if p.Site != nil && p.partsAt(request, request.Services) {
			doomed[r.engine.provisionKey(p.Spec)] = &doomedBucket{provision: p}
		}
	}
	_ = parallel.Each(slices.Collect(maps.Values(doomed)), func(b *doomedBucket) error { // each holds its error
		b.answer, b.err = r.askCloud(ctx, request, r.bucketToDrop(b.provision, request), cloud.Question{Action: cloud.Weigh, Site: b.Site})
		return nil
	})
	return doomed
}

// fate words what becomes of the bucket.
func (b *doomedBucket) fate() (plan.Action, string) {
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
func (r *runner) checkBuckets(ctx context.Context, request Request) error {
	full := r.fullServers(ctx, request)
	for _, bucket := range r.doomedBuckets(ctx, request) {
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
func (r *runner) fullServers(ctx context.Context, request Request) (full []string) {
	if !request.Volumes || len(request.Services) > 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for name, record := range r.allRecords() {
		if provider := record.Spec.Provider; !provider.OwnServer() || provider.Type != resource.Bucket {
			continue
		}
		for _, server := range r.view.Replicas(name) {
			if server.Phase != stack.PhaseRunning {
				continue
			}
			if code, err := r.target.Exec(ctx, server, target.Command{Args: resource.HoldsObjects}, target.Streams{}); err == nil && code == 0 {
				full = append(full, "the bucket of "+name+" holds objects")
			}
		}
	}
	return full
}

func (op *operation) dropBucket(ctx context.Context, p provision, t *task) error {
	t.progress("deleting the " + p.Site.String())
	// What is half emptied has to be looked at again.
	if err := op.changeProvision(p.Spec, func(p *provision) { p.Done = "" }); err != nil {
		return err
	}
	answer, err := op.askCloud(ctx, op.request, op.bucketToDrop(p, op.request), cloud.Question{Action: cloud.Delete, Site: p.Site, Force: op.request.Yes})
	if err != nil {
		return err
	}
	if answer.State == cloud.Foreign || answer.State == cloud.Hidden {
		op.notice(stack.Notice{Service: p.Spec.Name, Message: notOurs(p.Site)})
	}
	return op.forget(p.Spec)
}
