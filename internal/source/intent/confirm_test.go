package intent

import (
	"slices"
	"testing"

	"tutti/internal/core"
	"tutti/internal/plan"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
)

// world is a stack whose stopped instances an `rm -v` removes, each with a volume.
type world struct {
	revision int
	stopped  []string
}

func (w *world) plan(request core.Request) core.PlanResult {
	result := core.PlanResult{Revision: w.revision}
	for _, id := range w.stopped {
		if request.Confirmed == nil || slices.Contains(request.Confirmed.Instances, id) {
			result.Steps = append(result.Steps, plan.Step{Service: id, Action: plan.Remove, Instances: []stack.InstanceRef{{ID: id}}})
			result.AddDeletion(plan.Deletion{Kind: plan.Volume, Name: id})
		}
	}
	return result
}

func TestAConfirmedPlanBinds(t *testing.T) {
	onlyA := &plan.Confirmed{Instances: []string{"a"}, Deletes: []plan.Deletion{{Kind: plan.Volume, Name: "a"}}}
	for name, c := range map[string]struct {
		later              world
		byAnswer, byDigest error
	}{
		"nothing changes":     {world{1, []string{"a"}}, nil, nil},
		"another stops":       {world{1, []string{"a", "b"}}, nil, ErrPlanChanged},
		"the listed one runs": {world{1, nil}, ErrPlanChanged, ErrPlanChanged},
		"someone deploys":     {world{2, []string{"a"}}, ErrPlanChanged, ErrPlanChanged},
	} {
		caller, _ := inShop(t, shopFile, composefile.Options{})
		now := &world{1, []string{"a"}}
		daemonOf(caller).plan = now.plan
		asked := change(t, caller, core.Request{Kind: core.Remove, Volumes: true})
		shown, err := asked.Plan(t.Context(), false)
		must(t, err)

		*now = c.later
		equal(t, name+", by an answer", asked.Confirm(t.Context()), c.byAnswer)
		equal(t, name+": what the answer agrees to", asked.Request.Confirmed, onlyA)
		later := change(t, caller, core.Request{Kind: core.Remove, Volumes: true, Yes: true})
		if equal(t, name+", by its digest", later.Bind(t.Context(), shown.Digest), c.byDigest); c.byDigest == nil {
			equal(t, name+": what the digest agrees to", later.Request.Confirmed, onlyA)
		}
		other := change(t, caller, core.Request{Kind: core.Remove, StopFirst: true})
		equal(t, name+": another request", other.Bind(t.Context(), shown.Digest), ErrPlanChanged)
	}
}

func TestAnInstallsDigestCoversItsAnswersButNotItsNewPasswords(t *testing.T) {
	c := newCaller(t, "services: {app: {image: app, environment: {A: $SERVICE_PASSWORD_APP, B: $WORD}}}")
	daemonOf(c).plan = new(world).plan
	digest := func(word string, yes bool) string {
		w, err := c.Install(t.Context(), InstallOptions{App: "demo", Answers: map[string]string{"WORD": word}, Yes: yes})
		must(t, err)
		shown, err := w.Plan(t.Context(), false)
		must(t, err)
		return shown.Digest
	}
	equal(t, "read again, with a yes", digest("one", true), digest("one", false))
	equal(t, "the same for another answer", digest("two", false) == digest("one", false), false)
}
