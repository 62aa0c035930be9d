package triton

import (
	"context"
	"fmt"
	"time"

	"tutti/internal/stack"
	"tutti/internal/target/triton/cloudapi"
)

// sighting is a machine as the last listing left it. Its State is empty if it has never been listed.
type sighting struct {
	member
	run
	// instance is the zero value if it is none.
	instance stack.Instance
}

func (d *machines) sight(id string) sighting {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := sighting{d.fleet.members[id], d.runs[id], d.shown[id]}
	if !s.ended() { // the fleet is ahead of the rest while a listing is under way
		s.State = s.state
	}
	return s
}

func (s sighting) gone() bool { return s.instance.ID == "" }

// await goes by states and not by changes, so it misses nothing that was seen before it began.
func (d *machines) await(ctx context.Context, id, wanted string, timeout time.Duration, done func(sighting) (bool, error)) error {
	defer d.Hurry()()
	for deadline := time.After(timeout); ; {
		changed := d.changed.Wait()
		s := d.sight(id)
		if ok, err := done(s); ok || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-deadline:
			return d.overdue(id, s.State, wanted, timeout)
		}
	}
}

func (d *machines) overdue(id string, state cloudapi.State, wanted string, timeout time.Duration) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	failure := &stack.Failure{Reason: fmt.Sprintf("its machine %s was not seen %s in %s: ", id, wanted, timeout), Next: "triton instance audit " + id}
	switch {
	case d.unreachable != nil:
		failure.Reason += d.unreachable.Error()
	case state == "":
		failure.Reason, failure.Next = failure.Reason+"CloudAPI does not list it", "check that the Docker endpoint is of the same data centre and account"
	default:
		failure.Reason += "CloudAPI has it as " + string(state)
	}
	return failure
}
