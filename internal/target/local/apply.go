package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/parallel"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/driver"
)

// rollout carries out one step.
type rollout struct {
	*Target
	target.Change
	driver driver.Driver
	// preStarted runs the pre_start hooks that are for the whole service, once.
	preStarted sync.Once
	preStart   error
	// hasTurn is set once the replicas have taken one turn for all.
	hasTurn bool
}

func (t *Target) newRollout(change target.Change) *rollout {
	change.Step.Slots = slices.Clone(change.Step.Slots)
	return &rollout{Target: t, Change: change, driver: t.driver(change.Service.Kind())}
}

func (r *rollout) slots(keep func(*plan.Slot) bool) []*plan.Slot {
	var slots []*plan.Slot
	for i := range r.Step.Slots {
		if keep(&r.Step.Slots[i]) {
			slots = append(slots, &r.Step.Slots[i])
		}
	}
	return slots
}

func (r *rollout) live(id string) bool {
	instance, _ := r.view.Get(id)
	return instance.Live()
}

// serves reports whether the service runs once the step is done.
func (r *rollout) serves() bool {
	return slices.ContainsFunc(r.Step.Slots, func(slot plan.Slot) bool { return slot.Start || r.live(slot.Keep) })
}

// Precreate implements target.Precreator. It opens the service's addresses and creates its new instances.
func (t *Target) Precreate(ctx context.Context, change target.Change) (plan.Step, error) {
	r := t.newRollout(change)
	if err := r.openEarly(ctx); err != nil {
		return r.Step, err
	}
	// What names another service's container has to wait for that container.
	if len(r.Service.Hosts())+len(r.Service.Compose.Links) > 0 {
		return r.Step, nil
	}
	err := parallel.Each(r.slots(func(*plan.Slot) bool { return true }), func(slot *plan.Slot) error { return r.create(ctx, slot) })
	return r.Step, err
}

// openEarly gives the service its addresses before it has an instance to serve them.
func (r *rollout) openEarly(ctx context.Context) error {
	if !r.serves() {
		return nil
	}
	// A relay that runs is the old instances' until they are gone.
	var err error
	if !r.routes.placement(r.Service.Name).Relayed || r.relayProblem(r.Service.Name) != "" {
		err = r.openRelay(ctx, r.Project, r.Service)
	}
	_ = r.routes.open(ctx, r.Service.Name) // an old instance may hold the port; Apply tries again when that is gone
	return err
}

// Apply implements target.Target.
func (t *Target) Apply(ctx context.Context, change target.Change) ([]string, error) {
	if change.Step.Bystander != nil && change.Step.Action == plan.Keep {
		return nil, nil
	}
	r := t.newRollout(change)
	if _, err := r.currentLeases(ctx); err != nil {
		return nil, err
	}
	ids, err := r.apply(ctx)
	// An update that has failed or been cancelled half way has moved some replicas too.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	return ids, cmp.Or(err, r.updateProxies(ctx, true))
}

func (r *rollout) apply(ctx context.Context) ([]string, error) {
	if err := r.openEarly(ctx); err != nil {
		return nil, err
	}
	if err := r.retire(ctx, r.Step.Surplus, servedIf(r.serves())); err != nil {
		return nil, err
	}
	if err := r.fill(ctx); err != nil {
		return nil, err
	}
	ids := make([]string, len(r.Step.Slots))
	for i, slot := range r.Step.Slots {
		ids[i] = slot.Keep
	}
	if !r.serves() || !r.Service.Relayed {
		if err := r.closeRelay(ctx, r.Service.Name); err != nil {
			return nil, err
		}
	}
	if r.Step.Action == plan.Remove {
		return ids, r.routes.release(ctx, r.Service.Name)
	}
	if !r.serves() {
		return ids, r.routes.close(ctx, r.Service.Name)
	}
	return ids, cmp.Or(r.routes.open(ctx, r.Service.Name), r.openRelay(ctx, r.Project, r.Service))
}

// fill takes every slot through its moves.
func (r *rollout) fill(ctx context.Context) error {
	disturbs := func(slot *plan.Slot) bool { return slot.Stop || slices.ContainsFunc(slot.Retire, r.live) }
	calm, turns := r.slots(func(slot *plan.Slot) bool { return !disturbs(slot) }), r.slots(disturbs)
	if r.Step.Rollout.Together && len(turns) > 0 && len(r.Step.Slots) > 1 {
		return r.together(ctx, slices.Concat(calm, turns))
	}
	if err := parallel.Each(calm, func(slot *plan.Slot) error { return r.stopFirst(ctx, slot, 1) }); err != nil {
		return err
	}
	if err := r.awaitCover(ctx, calm, turns); err != nil {
		return err
	}
	// What does not serve anyway is the cheapest place to find out that the update is bad.
	slices.SortStableFunc(turns, func(a, b *plan.Slot) int { return r.serving(a) - r.serving(b) })
	return r.inTurns(ctx, turns)
}

// together creates all before it stops any, so that one that cannot even be created costs no replica.
func (r *rollout) together(ctx context.Context, slots []*plan.Slot) error {
	if err := parallel.Each(slots, func(slot *plan.Slot) error { return r.create(ctx, slot) }); err != nil {
		return err
	}
	endTurn := r.takeTurnTogether(ctx)
	err := parallel.Each(slots, func(slot *plan.Slot) error { return r.stopFirst(ctx, slot, len(slots)) })
	if endTurn(); err != nil || r.Step.Rollout.Monitor == 0 {
		return err
	}
	started := r.slots(func(slot *plan.Slot) bool { return slot.Start })
	return parallel.Each(started, func(slot *plan.Slot) error { return r.Await(ctx, slot.Keep, r.Step.Rollout.Monitor) })
}

// serving counts a slot's instances that are up.
func (r *rollout) serving(slot *plan.Slot) (n int) {
	for _, instance := range r.removal(append([]string{slot.Keep}, slot.Retire...)...).Instances {
		if instance.Judge(time.Now()).State.Up() {
			n++
		}
	}
	return n
}

// awaitCover holds the turns back until the other replicas are ready. Otherwise each repeat of a failed update
// would cost one more good replica.
func (r *rollout) awaitCover(ctx context.Context, others, turns []*plan.Slot) error {
	if r.Step.Rollout.OnFailure == stack.Continue || !slices.ContainsFunc(turns, func(slot *plan.Slot) bool { return slot.Start && r.serving(slot) > 0 }) {
		return nil
	}
	return parallel.Each(others, func(slot *plan.Slot) error {
		if slot.Start {
			return r.Await(ctx, slot.Keep, r.Step.Rollout.Monitor)
		}
		if r.live(slot.Keep) {
			return r.Await(ctx, slot.Keep, 0)
		}
		return nil
	})
}

// inTurns replaces or restarts running instances a few at a time.
func (r *rollout) inTurns(ctx context.Context, slots []*plan.Slot) error {
	policy := r.Step.Rollout
	var overlooked error
	for len(slots) > 0 {
		size := min(cmp.Or(policy.Parallelism, len(slots)), len(slots))
		turn := slots[:size]
		slots = slots[size:]
		err := parallel.Each(turn, func(slot *plan.Slot) error {
			if policy.StartFirst && !slot.Stop && (slot.Start || r.live(slot.Keep)) {
				return r.startFirst(ctx, slot)
			}
			// After the last turn the engine does the waiting, and dependents need not wait for that.
			if err := r.stopFirst(ctx, slot, size); err != nil || !slot.Start || len(slots) == 0 && policy.Monitor == 0 {
				return err
			}
			return r.Await(ctx, slot.Keep, policy.Monitor)
		})
		if _, failed := errors.AsType[*stack.Failure](err); failed && policy.OnFailure == stack.Continue {
			overlooked = cmp.Or(overlooked, err)
		} else if err != nil {
			return err
		}
		if len(slots) > 0 {
			_ = r.updateProxies(ctx, false) // the end of the step tries again
		}
		if len(slots) > 0 && policy.Delay > 0 {
			r.Progress(fmt.Sprintf("pausing %s before the next instance", policy.Delay))
			if err := background.Sleep(ctx, policy.Delay); err != nil {
				return err
			}
		}
	}
	return overlooked
}

// stopFirst creates before it stops, so that an instance that cannot even be created costs no downtime. atOnce
// counts the slots that stop in this turn.
func (r *rollout) stopFirst(ctx context.Context, slot *plan.Slot, atOnce int) error {
	if err := r.create(ctx, slot); err != nil {
		return err
	}
	m, disturbs := nothingServes, slot.Stop || slices.ContainsFunc(slot.Retire, r.live)
	if slot.Start {
		defer r.takeTurn(ctx, disturbs)()
	}
	if slot.Start && disturbs {
		m = successorFollows
	}
	if len(r.Step.Slots) > atOnce || r.live(slot.Keep) && !slot.Stop {
		m = othersServe
	}
	if slot.Start && disturbs {
		defer r.holdCallers(slot.Keep, m)()
	}
	if err := r.retire(ctx, slot.Retire, m); err != nil {
		return err
	}
	if slot.Stop {
		if err := r.stopInstances(ctx, r.removal(slot.Keep), m); err != nil {
			return err
		}
	}
	if err := r.finish(ctx, slot); err != nil {
		return err
	}
	return r.start(ctx, slot)
}

// startFirst gives the new instance traffic only when it is ready, and stops the old one only then. A new one
// that fails is stopped but kept, for its log.
func (r *rollout) startFirst(ctx context.Context, slot *plan.Slot) error {
	if err := r.create(ctx, slot); err != nil {
		return err
	}
	r.update(slot.Keep, func(i *tracked) { i.held = !i.raw.Live() })
	defer r.update(slot.Keep, func(i *tracked) { i.held = false })
	endTurn := r.takeTurn(ctx, false)
	err := r.start(ctx, slot)
	if endTurn(); err == nil {
		err = r.Await(ctx, slot.Keep, r.Step.Rollout.Monitor)
	}
	if err != nil {
		return errors.Join(err, r.abandon(ctx, slot.Keep))
	}
	r.update(slot.Keep, func(i *tracked) { i.held = false })
	r.introduce(ctx)
	if err := r.retire(ctx, slot.Retire, othersServe); err != nil {
		return err
	}
	return r.finish(ctx, slot)
}

// abandon stops an instance that never served, even if the operation was cancelled.
func (r *rollout) abandon(ctx context.Context, id string) error {
	removal := r.removal(id)
	removal.Grace = new(min(r.Service.StopGrace(), time.Second))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	return r.stopInstances(ctx, removal, nothingServes)
}
