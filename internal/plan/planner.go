package plan

import (
	"slices"
	"strings"

	"tutti/internal/stack"
)

// planner holds what the steps so far mean for the ones to come.
type planner struct {
	Input
	replicas map[string][]stack.Instance
	// renewed holds the networks that will be new, and retired the instances that will be gone.
	renewed, retired map[string]bool
	// bounced holds the services whose running instances will be stopped and started.
	bounced map[string]bool
	plan    Plan
}

func newPlanner(in Input) *planner {
	in.Instances = slices.SortedFunc(slices.Values(in.Instances), stack.CompareInstances)
	bounced := map[string]bool{}
	for _, name := range in.Bounced {
		bounced[name] = true
	}
	return &planner{
		Input: in, replicas: stack.Replicas(in.Instances),
		renewed: map[string]bool{}, retired: map[string]bool{}, bounced: bounced,
		plan: New(),
	}
}

// each plans the wanted services, dependencies first.
func (p *planner) each(step func(*stack.Service) Step) {
	order, cycle := stack.Order(p.Wanted.Names(), func(name string) []string { return p.Wanted.Services[name].Dependencies() })
	if cycle != nil { // only specs of different revisions can form one
		order = p.Wanted.Names()
	}
	for _, name := range order {
		switch service := p.Wanted.Services[name]; {
		case name == p.Prepare:
		case p.Records[name].Intercept != nil:
			p.plan.Add(Step{Service: name, Action: Keep, Reason: "it is intercepted, and catches up when that ends", Digest: service.Digest(), Intercepted: true})
		case service.IsProvided():
			p.plan.Add(p.planProvided(service))
		default:
			p.plan.Add(step(service))
		}
	}
}

// planProvided plans a resource, which has no instances unless it used to be something else.
func (p *planner) planProvided(service *stack.Service) Step {
	step, due := p.Due[service.Name]
	switch record := p.Records[service.Name]; {
	case due:
		if step.Provide = !p.NoStart; record.Spec != nil {
			step.Changes = stack.Diff(record.Spec, service)
		}
		if service.IsCloudBucket() { // the rest would describe the server that it leaves
			step.Changes = slices.DeleteFunc(step.Changes, func(c stack.Change) bool { return !strings.HasPrefix(c.Field, "bucket.") })
		}
	case record.Spec == nil || record.Idle || record.Pending || record.Failure != nil || len(p.replicas[service.Name]) > 0:
		step.Action, step.Reason = Start, "it has been provided before, and its outputs still hold"
	default:
		step.Action, step.Reason = Keep, "nothing changed"
	}
	step.Service, step.Digest = service.Name, service.Digest()
	p.drop(&step, p.replicas[service.Name])
	return step
}

// cause is one reason for a step. The strongest names the step.
type cause struct {
	action  Action
	reason  string
	changes []stack.Change
}

var strength = []Action{Keep, Start, Run, Restart, Scale, Replace, Update, Create}

func (c *cause) consider(other cause) {
	if slices.Index(strength, other.action) > slices.Index(strength, c.action) {
		*c = other
	}
}
