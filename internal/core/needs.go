package core

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/host/proc"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// Need is a stack that starts on demand, as the command has loaded it.
type Need struct {
	Stack *stack.Stack `json:"stack"`
	// FileEnv holds the variables of its .env. It is never stored.
	FileEnv proc.Env `json:"file_env,omitempty"`
	// Checkout is as in a Request.
	Checkout *stack.Checkout `json:"checkout,omitempty"`

	// movable is set where no one has chosen its ports, and remembered where it comes from a revision.
	movable, remembered bool
}

// requirement is what is wanted of another stack: some services, or the whole of it.
type requirement struct {
	services []string
	whole    bool
}

// requirements says what a stack with some uses, and the stacks that it needs, want of each other.
func (c *controller) requirements(own []stack.Use, needs map[string]Need) map[string]requirement {
	requirements := map[string]requirement{}
	for _, need := range needs {
		own = slices.Concat(own, need.uses(c))
	}
	for _, use := range own {
		e := requirements[use.Stack]
		if e.whole = e.whole || use.Service == ""; use.Service != "" && !slices.Contains(e.services, use.Service) {
			e.services = append(e.services, use.Service)
		}
		requirements[use.Stack] = e
	}
	return requirements
}

// uses lists what a stack that is needed needs in turn: as it is, or as it will be if it is down.
func (n Need) uses(user *controller) []stack.Use {
	if other := user.other(n.Stack.Name); !other.header().Down {
		return other.recordedUses()
	}
	return n.Stack.Uses()
}

// lacking lists the services of a requirement that are not up.
func (c *controller) lacking(e requirement) []string {
	lacking := slices.DeleteFunc(slices.Clone(e.services), func(name string) bool { return c.verdict(name).State.OK() })
	if e.whole {
		for _, service := range c.status(false).Services {
			if service.troubled() && !slices.Contains(lacking, service.Name) {
				lacking = append(lacking, service.Name)
			}
		}
	}
	return lacking
}

func (c *controller) serves(e requirement) bool { return !c.header().Down && len(c.lacking(e)) == 0 }

// wayUp returns the request that makes a stack serve a requirement. It changes no service that is up, and of a stack
// that someone started by hand it starts no more than it must, as that is.
func (c *controller) wayUp(need Need, e requirement) Request {
	header, lacking := c.header(), c.lacking(e)
	request := Request{Kind: Up, Stack: need.Stack, Dir: need.Stack.Dir, FileEnv: need.FileEnv, BuildEnv: need.buildEnv(), AutoPorts: need.movable || need.Stack.App != nil, IgnoreOrphans: true}
	request.Checkout = need.Checkout
	startable := !slices.ContainsFunc(lacking, func(name string) bool { return len(c.view.Replicas(name)) == 0 })
	switch resting := !c.hasActiveService(); {
	case header.Down:
	case need.remembered && resting:
		return Request{Kind: Start}
	case startable && (need.remembered || !header.OnDemand):
		return Request{Kind: Start, Services: lacking}
	case !header.OnDemand:
		request.Stack, request.Plan.NoRecreate = need.Stack.Only(lacking), true
	default:
		concerned := need.Stack.Only(lacking).Services
		request.Stack = need.Stack.Filter(func(name string) bool {
			return !c.verdict(name).State.OK() && (resting || concerned[name] != nil || c.record(name).Pending)
		})
	}
	return request
}

// revivable returns the stacks behind some uses that once started on demand, as their last revisions have them.
// They can so be started again by a command that has no file.
func (c *controller) revivable(uses []stack.Use) map[string]Need {
	needs := map[string]Need{}
	for queue := slices.Clone(uses); len(queue) > 0; queue = queue[1:] {
		other := c.other(queue[0].Stack)
		// A shared server, which has no folder, is its resources' to start.
		if header := other.header(); other == c || needs[header.Name].Stack != nil || !header.OnDemand || header.Dir == "" {
			continue
		}
		revisions := other.allRevisions()
		if last, err := other.asAt(cmp.Or(lastGood(revisions, math.MaxInt), latest(revisions).Number)); err == nil {
			needs[last.Name] = Need{Stack: last, remembered: true}
			queue = append(queue, needs[last.Name].uses(c)...)
		}
	}
	return needs
}

// asAt returns the stack as a revision had it.
func (c *controller) asAt(number int) (*stack.Stack, error) {
	specs, err := c.revisionSpecs(number)
	header := c.header()
	earlier := &stack.Stack{Project: header.Project, Services: specs, Referred: header.Referred}
	earlier.Unselected = slices.DeleteFunc(slices.Clone(header.Defined), func(name string) bool { return specs[name] != nil })
	for _, revision := range c.allRevisions() {
		if revision.Number == number {
			earlier.Requires = revision.Requires
		}
	}
	return earlier, err
}

// planStackStarts shows the stacks that a request would start.
func (c *controller) planStackStarts(wanted *stack.Stack, needs map[string]Need) (steps []plan.ResourceStep) {
	requirements := c.requirements(wanted.Uses(), needs)
	for _, name := range slices.Sorted(maps.Keys(needs)) {
		step := plan.ResourceStep{Kind: plan.Stack, Name: name, Action: plan.Start, Reason: "it is needed, and is down"}
		if other := c.other(name); !other.serves(requirements[name]) {
			if app := needs[name].Stack.App; app != nil && other.header().App == nil {
				step.Reason = "it is needed, and will be installed from " + app.FullName()
			} else if !other.header().Down {
				step.Reason = "these are needed, and are not up: " + text.List(other.lacking(requirements[name]))
			}
			steps = append(steps, step)
		}
	}
	return steps
}

// observable leaves out the external networks and volumes, which a required stack that is down may yet bring.
func (c *controller) observable(wanted *stack.Stack, request Request) *stack.Stack {
	if !slices.ContainsFunc(wanted.Requires, func(use stack.Use) bool {
		return request.Needs[use.Stack].Stack != nil && c.other(use.Stack).header().Down
	}) {
		return wanted
	}
	wanted = cloneStack(wanted)
	for _, service := range wanted.Services {
		service.Networks, service.Volumes = maps.Clone(service.Networks), maps.Clone(service.Volumes)
		maps.DeleteFunc(service.Networks, func(_ string, n types.NetworkConfig) bool { return bool(n.External) })
		maps.DeleteFunc(service.Volumes, func(_ string, v types.VolumeConfig) bool { return bool(v.External) })
	}
	return wanted
}
