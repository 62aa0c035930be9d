package core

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

	"tutti/internal/core/journal"
	"tutti/internal/parallel"
	"tutti/internal/plan"
	"tutti/internal/resource/cloud"
	"tutti/internal/stack"
)

// askCloud asks about a cloud's bucket with the credentials of a request's caller. An error becomes a *stack.Failure.
func (c *controller) askCloud(ctx context.Context, request Request, spec *stack.Service, question cloud.Question) (cloud.Answer, error) {
	if request.Env.IsRemnant() { // it would lead to the default profile, which may be another account than the user meant
		return cloud.Answer{}, &stack.Failure{Service: spec.Name, Reason: "its bucket needs your cloud credentials, which only a command brings", Next: "run the command again; for the dashboard, run `tutti ui` again"}
	}
	question.Bucket, question.Owner = *spec.Provider.Bucket, c.bucketOwner(spec)
	answer, err := cloud.Ask(ctx, request.Env, question)
	if refusal, ok := errors.AsType[*cloud.Error](err); ok {
		err = &stack.Failure{Service: spec.Name, Reason: refusal.Reason, Next: refusal.Next}
	}
	return answer, err
}

func (c *controller) bucketOwner(spec *stack.Service) cloud.Owner {
	owner := cloud.Owner{Stack: c.header().Name, Service: spec.Name, Place: c.location().Tag()}
	if _, where, _ := strings.Cut(c.id, "@"); c.can.Local {
		owner.Person, _ = os.Hostname() // these only make a clash of names less likely
		if person, err := user.Current(); err == nil {
			owner.Person += "/" + person.Username
		}
		if where != "" { // a namesake on a second engine must not share the first one's bucket unawares
			owner.Person += "@" + where
		}
	}
	return owner
}

func (c *controller) hasCloudBucket() bool {
	return slices.ContainsFunc(c.allProvisions(), func(p provision) bool { return p.Site != nil })
}

// recheckTimeout is short, since the stack starts with no answer too.
const recheckTimeout = 10 * time.Second

// recheckBuckets makes those due that have gone, or become another's, since they were provided. Where the cloud does
// not tell, as with no network, that is only said.
func (c *controller) recheckBuckets(ctx context.Context, request Request, wanted *stack.Stack, due map[string]plan.Step) (notices []stack.Notice) {
	names := slices.DeleteFunc(wanted.Names(), func(name string) bool {
		_, isDue := due[name]
		return isDue || !wanted.Services[name].IsCloudBucket()
	})
	if len(names) == 0 || request.Kind != Up || request.Cause != "" || request.Plan.NoStart || request.Env.IsRemnant() {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, recheckTimeout, fmt.Errorf("the cloud did not answer in %s", recheckTimeout))
	defer cancel()
	answers, errs := make([]cloud.Answer, len(names)), make([]error, len(names))
	_ = parallel.Range(len(names), func(i int) error { // each has its own error
		spec := wanted.Services[names[i]]
		answers[i], errs[i] = c.askCloud(ctx, request, spec, cloud.Question{Action: cloud.Observe, Site: c.provisionOf(spec).Site})
		return nil
	})
	for i, name := range names {
		switch answers[i].State {
		case cloud.Owned:
		case "":
			notices = append(notices, stack.Notice{Service: name, Message: "its bucket is taken to be there still, but cannot be checked: " + stack.Advice(errs[i])})
		default:
			due[name] = plan.Step{Action: plan.Create}
		}
	}
	return notices
}

// observeBucket finds a bucket where it was. One that is not there binds new settings to nothing.
func (c *controller) observeBucket(ctx context.Context, request Request, spec *stack.Service) (cloud.Answer, error) {
	p := c.provisionOf(spec)
	answer, err := c.askCloud(ctx, request, spec, cloud.Question{Action: cloud.Observe, Site: p.Site})
	if p.Site != nil && answer.State == cloud.Absent && p.Done != spec.Digest() {
		return c.askCloud(ctx, request, spec, cloud.Question{Action: cloud.Observe})
	}
	return answer, err
}

// observeBuckets has each due step of a cloud's bucket say where that is, or is going to be, and returns those sites.
func (c *controller) observeBuckets(ctx context.Context, request Request, wanted *stack.Stack, due map[string]plan.Step) (map[string]cloud.Site, error) {
	names := slices.DeleteFunc(wanted.Names(), func(name string) bool {
		_, isDue := due[name]
		return !isDue || !wanted.Services[name].IsCloudBucket() || request.Plan.NoStart
	})
	answers := make([]cloud.Answer, len(names))
	if err := parallel.Range(len(names), func(i int) (err error) {
		answers[i], err = c.observeBucket(ctx, request, wanted.Services[names[i]])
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
			if c.provisionOf(wanted.Services[name]).Result != nil {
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

// bucketsOfNeeds names the clouds' buckets that the stacks which an `up` starts on demand would make.
func (c *controller) bucketsOfNeeds(ctx context.Context, request Request) (notices []stack.Notice, err error) {
	for _, name := range slices.Sorted(maps.Keys(request.Needs)) {
		other, wanted := c.other(name), request.Needs[name].Stack
		if !other.header().Down || !slices.ContainsFunc(slices.Collect(maps.Values(wanted.Services)), (*stack.Service).IsCloudBucket) {
			continue
		}
		if err := other.open(nil); err != nil {
			return nil, err
		}
		due := other.dueProviders(wanted, Request{Kind: Up})
		sites, err := other.observeBuckets(ctx, request, wanted, due)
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
func (op *operation) provideBucket(ctx context.Context, spec *stack.Service, t *journal.Task) error {
	before := op.stack.provisionOf(spec)
	site := op.sites[spec.Name]
	t.Progress("providing the " + site.String())
	if err := op.stack.changeProvision(spec, func(p *provision) { p.Spec, p.Begun, p.Done, p.Site = spec, true, "", &site }); err != nil {
		return err
	}
	if err := op.persist(ctx); err != nil {
		return err
	}
	answer, err := op.stack.askCloud(ctx, op.request, spec, cloud.Question{Action: cloud.Create, Site: &site})
	if err != nil {
		if stack.Value(answer.Err).Refused && before.Site == nil && answer.State != cloud.Owned { // there is nothing to remember
			_ = op.stack.forget(spec) // `down -v` does that otherwise
		}
		return err
	}
	return op.stack.changeProvision(spec, func(p *provision) { p.Site, p.Result, p.Done = &answer.Site, new(answer.Site.Result()), spec.Digest() })
}
