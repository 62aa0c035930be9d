package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"time"

	"tutti/internal/core"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
)

// wish is a request on the port that can be planned, and then carried out.
type wish interface {
	// want makes the request and hands it on. An install that another has crossed does so once more.
	want(c *call, then func(*intent.Wanted) error) error
	terms() Terms
	// essence is plain data that differs wherever the result would.
	essence(*intent.Wanted) any
}

// Terms are what any request for a change may add.
type Terms struct {
	ID          string `json:"id,omitempty" doc:"An id of your own for the operation, so that asking again starts nothing new."`
	Plan        string `json:"plan,omitempty" doc:"The digest of the plan that was shown. If the plan is another by now, nothing is done."`
	Yes         bool   `json:"yes,omitempty" doc:"As --yes: agree to what needs consent, and go ahead where the plan says needs_yes."`
	Wait        bool   `json:"wait,omitempty" doc:"Also see each new instance hold, as --wait does."`
	WaitTimeout int    `json:"wait_timeout,omitempty" minimum:"0" doc:"Seconds to wait for readiness."`
}

func (t Terms) terms() Terms { return t }

// ShownPlan is a plan that a later request can insist on.
type ShownPlan struct {
	core.PlanResult
	Digest  string           `json:"digest" doc:"Pass it as plan, to have this plan carried out or nothing."`
	Consent []intent.Consent `json:"consent,omitempty" doc:"What apps may do only if the request says yes."`
}

// withWanted makes the wish's stack the call's own.
func (c *call) withWanted(w wish, then func(*intent.Wanted) error) error {
	return w.want(c, func(wanted *intent.Wanted) error {
		c.ref, c.stackID = wanted.Ref, c.engine.IDOf(wanted.Ref)
		return then(wanted)
	})
}

func planWish[W wish](c *call, _ none, w W) (shown ShownPlan, err error) {
	err = c.withWanted(w, func(wanted *intent.Wanted) (err error) {
		shown, err = c.plan(w, wanted)
		return err
	})
	shown.Notices = append(c.warnings, shown.Notices...)
	return shown, err
}

func (c *call) plan(w wish, wanted *intent.Wanted) (ShownPlan, error) {
	result, err := c.engine.Plan(c.ctx, c.ref, wanted.Request, false)
	if err != nil {
		return ShownPlan{}, wanted.Explain(err)
	}
	// With the token in it, a digest is no help in guessing the secrets that it covers.
	parts := []any{stack.Value(c.port.Load()).Token, c.stackID, result.Revision, result.Deletes, w.essence(wanted)}
	for _, step := range result.Steps {
		parts = append(parts, step.Service, step.Action, step.Instances, step.Data)
		for _, change := range step.Changes {
			parts = append(parts, change.Field)
		}
	}
	for _, step := range result.Resources {
		parts = append(parts, step.Kind, step.Name, step.Action)
	}
	for _, consent := range wanted.Unapproved() {
		for _, privilege := range consent.Privileges {
			parts = append(parts, consent.App, privilege.Service, privilege.What)
		}
	}
	data, err := json.Marshal(parts)
	return ShownPlan{result, stack.DigestOf(string(data)), wanted.Unapproved()}, err
}

var operationID = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func submitWish[W wish](c *call, _ none, w W) (accepted submitted, err error) {
	terms := w.terms()
	if terms.ID = cmp.Or(terms.ID, core.NewID()); len(terms.ID) > 64 || !operationID.MatchString(terms.ID) {
		return accepted, stack.Invalidf("an id is up to 64 letters, digits, hyphens and underscores")
	}
	err = c.withWanted(w, func(wanted *intent.Wanted) (err error) {
		accepted, err = c.submit(w, terms, wanted)
		return err
	})
	return accepted, err
}

// submit begins the operation, unless its terms are not met.
func (c *call) submit(w wish, terms Terms, wanted *intent.Wanted) (accepted submitted, err error) {
	if repeated, err := c.repeats(terms.ID, wanted.Request.Kind); repeated || err != nil {
		return submitted{Operation: terms.ID, Stack: c.stackID}, err
	}
	if terms.Plan != "" {
		now, err := c.plan(w, wanted)
		if err != nil {
			return accepted, err
		}
		if now.Digest != terms.Plan {
			return accepted, typed(problemPlanChanged, http.StatusConflict, "the plan has changed since it was shown, so nothing was done; look at it again", nil)
		}
		// The stack may change again while the operation waits for its turn, or for a cluster's lock.
		wanted.Request.Confirmed = now.Confirm()
	}
	if lacking := wanted.Unapproved(); len(lacking) > 0 && !terms.Yes {
		return accepted, typed(problemConsent, http.StatusUnprocessableEntity, "the app "+lacking[0].App+" needs consent; to agree to what errors lists, set yes", lacking)
	}
	wanted.Approve()
	wanted.Request.Wait = terms.Wait
	wanted.Request.ID, wanted.Request.WaitTimeout = terms.ID, time.Duration(max(0, terms.WaitTimeout))*time.Second
	accepted, err = c.begin(wanted.Request)
	accepted.Notices = c.warnings
	return accepted, wanted.Explain(err)
}

// repeats reports whether an id is that of an earlier request of this kind to this stack, and refuses any other's.
func (c *call) repeats(id string, kind core.Kind) (bool, error) {
	var earlier stack.Operation
	of, err := c.engine.StackOf(id)
	if errors.Is(err, core.ErrNoOperation) {
		return false, nil
	}
	err = cmp.Or(err, c.engine.Follow(c.ctx, id, false, func(op stack.Operation) error {
		earlier = op
		return nil
	}))
	if err == nil && (of != c.stackID || earlier.Kind != string(kind)) {
		return false, problemf(http.StatusConflict, "the id %s is taken by a %s of %s; use a new one for each request", id, earlier.Kind, earlier.Stack)
	}
	return earlier.Outcome != stack.OutcomeInterrupted, err
}
