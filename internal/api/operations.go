package api

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"tutti/internal/engine"
	"tutti/internal/intent"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// Terms are what any request for a change may add.
type Terms struct {
	ID          string `json:"id,omitempty" doc:"An id of your own for the operation, so that asking again starts nothing new."`
	Plan        string `json:"plan,omitempty" doc:"The digest of the plan that was shown. If the plan is another by now, nothing is done."`
	Yes         bool   `json:"yes,omitempty" doc:"As --yes: agree to what needs consent, and go ahead although other stacks use this one."`
	WaitTimeout int    `json:"wait_timeout,omitempty" minimum:"0" doc:"Seconds to wait for readiness."`
}

// Change asks for an operation on a stack that is known, in the words of the command of that name.
type Change struct {
	Kind     engine.Kind    `json:"kind" enum:"start,stop,restart,kill,scale,rollback,rm,down,import"`
	Services []string       `json:"services,omitempty" doc:"None means all."`
	Index    int            `json:"index,omitempty" doc:"One instance of the one service."`
	Replicas map[string]int `json:"replicas,omitempty" doc:"For scale, by service."`
	Revision int            `json:"revision,omitempty" doc:"For rollback; by default the last good one before this."`
	Signal   string         `json:"signal,omitempty" doc:"For kill; by default SIGKILL."`
	Volumes  bool           `json:"volumes,omitempty" doc:"For down and rm: remove the data too."`
	Terms
}

var changeKinds = []string{"start", "stop", "restart", "kill", "scale", "rollback", "rm", "down", "import"}

func (c *call) requestFor(change Change) (engine.Request, error) {
	request := engine.Request{
		Kind: change.Kind, Services: change.Services, Index: change.Index, Replicas: change.Replicas, Revision: change.Revision,
		Volumes: change.Volumes, Yes: change.Yes, Env: c.ref.Env, Inherit: true,
	}
	is := func(kinds ...engine.Kind) bool { return slices.Contains(kinds, change.Kind) }
	switch {
	case is(engine.Up):
		return request, stack.Invalidf("an up needs a file; POST %s/deployments takes one", prefix)
	case !slices.Contains(changeKinds, string(change.Kind)):
		return request, stack.Invalidf("kind cannot be %q; the choices are %s", text.Printable(string(change.Kind)), strings.Join(changeKinds, ", "))
	case is(engine.Scale) != (len(change.Replicas) > 0):
		return request, stack.Invalidf(`scale, and only scale, takes replicas, as in {"kind": "scale", "replicas": {"web": 3}}`)
	case is(engine.Scale, engine.Rollback, engine.Import) && len(change.Services) > 0:
		return request, stack.Invalidf("%s takes no services", change.Kind)
	case change.Index != 0 && !is(engine.Start, engine.Stop, engine.Restart, engine.Kill):
		return request, stack.Invalidf("%s takes no index", change.Kind)
	case change.Revision < 0:
		return request, stack.Invalidf("revisions are numbered from 1")
	case is(engine.Kill):
		request.Signal = cmp.Or(change.Signal, "SIGKILL")
	case is(engine.Import) && c.ref.Triton() == nil:
		c.ref.Connection = cmp.Or(c.caller().Connection, c.ref.Connection)
	}
	for name, count := range change.Replicas {
		if count < 0 {
			return request, stack.Invalidf("the replicas of %s must be a number from 0 up", text.Printable(name))
		}
	}
	return request, nil
}

// ShownPlan is a plan that a later request can insist on.
type ShownPlan struct {
	engine.PlanResult
	Digest string `json:"digest" doc:"Pass it as plan, to have this plan carried out or nothing."`
	// Consent lists what apps may do only if the request says yes.
	Consent []intent.Consent `json:"consent,omitempty"`
}

func (c *call) plan(request engine.Request, asks []intent.Consent) (ShownPlan, error) {
	result, err := c.engine.Plan(c.ctx, c.ref, request, false)
	// Values are left out, since a password or a port that is still to be chosen differs each time.
	var essence []string
	for _, step := range result.Steps {
		essence = append(append(essence, step.Service, string(step.Action)), step.Data...)
		for _, instance := range step.Instances {
			essence = append(essence, instance.ID)
		}
		for _, change := range step.Changes {
			essence = append(essence, change.Field)
		}
	}
	for _, step := range result.Resources {
		essence = append(essence, step.Kind, step.Name, string(step.Action))
	}
	for _, ask := range asks {
		for _, privilege := range ask.Privileges {
			essence = append(essence, ask.App, privilege.Service, privilege.What)
		}
	}
	return ShownPlan{result, stack.DigestOf(essence), asks}, err
}

var operationID = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// submit begins the operation, unless its terms are not met. approve marks what is asked for as agreed to.
func (c *call) submit(request engine.Request, terms Terms, asks []intent.Consent, approve func()) (accepted submitted, err error) {
	if request.ID = cmp.Or(terms.ID, newID()); len(request.ID) > 64 || !operationID.MatchString(request.ID) {
		return accepted, stack.Invalidf("an id is up to 64 letters, digits, hyphens and underscores")
	}
	if _, unknown := c.engine.StackOf(request.ID); terms.Plan != "" && unknown != nil {
		now, err := c.plan(request, asks)
		if err != nil {
			return accepted, err
		}
		if now.Digest != terms.Plan {
			return accepted, typed(problemPlanChanged, http.StatusConflict, "the plan has changed since it was shown, so nothing was done; look at it again", nil)
		}
	}
	if len(asks) > 0 && !terms.Yes {
		return accepted, typed(problemConsent, http.StatusUnprocessableEntity, "the app "+asks[0].App+" needs consent; to agree to what errors lists, set yes", asks)
	} else if len(asks) > 0 {
		approve()
	}
	request.WaitTimeout = time.Duration(max(0, terms.WaitTimeout)) * time.Second
	return c.begin(request)
}

func (c *call) begin(request engine.Request) (accepted submitted, err error) {
	if accepted.Operation, err = c.engine.Submit(c.ctx, c.ref, request); err == nil {
		accepted.Stack, _ = c.engine.StackOf(accepted.Operation) // it has begun, whatever else is known of it
	}
	return accepted, err
}

type followParams struct {
	Follow bool `query:"follow" doc:"Go on to its end. Later reports hold only the tasks and notices that are new or changed."`
}

type cancelParams struct {
	Force bool `query:"force" doc:"Cancel it even if other requests have joined it."`
}

func operationRoutes() []route {
	return []route{
		answer(about{pattern: "POST /stacks/{stack}/plan", id: "planChange", summary: "What a change would do", side: onPort},
			func(c *call, _ none, change Change) (ShownPlan, error) {
				request, err := c.requestFor(change)
				if err != nil {
					return ShownPlan{}, err
				}
				return c.plan(request, nil)
			}),
		answer(about{pattern: "POST /stacks/{stack}/operations", id: "changeStack", summary: "Begin an operation", side: onPort},
			func(c *call, _ none, change Change) (submitted, error) {
				request, err := c.requestFor(change)
				if err != nil {
					return submitted{}, err
				}
				return c.submit(request, change.Terms, nil, nil)
			}),
		answer(about{pattern: "GET /stacks/{stack}/operations", id: "listOperations", summary: "The last operations, newest first, without their tasks"},
			func(c *call, _, _ none) ([]stack.Operation, error) { return c.engine.Operations(c.ctx, c.ref) }),
		stream(about{pattern: "GET /operations/{id}", id: "followOperation", summary: "An operation with its tasks"},
			func(c *call, p followParams, send func(stack.Operation) error) error {
				return c.engine.Follow(c.ctx, c.r.PathValue("id"), p.Follow, send)
			}),
		answer(about{pattern: "POST /operations/{id}/cancel", id: "cancelOperation", summary: "Cancel an operation; what it has done stays"},
			func(c *call, p cancelParams, _ none) (cancellation, error) {
				if p.Force {
					return cancellation{c.engine.Abort(c.r.PathValue("id"))}, nil
				}
				return cancellation{c.engine.Cancel(c.r.PathValue("id"))}, nil
			}),

		// A command has read the file itself, and sends the whole request.
		answer(about{pattern: "POST /stacks/{stack}/plan", side: onSocket},
			func(c *call, _ none, request engine.Request) (engine.PlanResult, error) {
				return c.engine.Plan(c.ctx, c.ref, request, c.unmasked("show_values"))
			}),
		answer(about{pattern: "POST /stacks/{stack}/operations", side: onSocket},
			func(c *call, _ none, request engine.Request) (submitted, error) {
				request.ID = cmp.Or(request.ID, newID())
				return c.begin(request)
			}),
	}
}
