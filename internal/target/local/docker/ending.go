package docker

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"

	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
)

// ending is what only events tell of a container's last exit. The engine forgets the code when it restarts a
// container, and never says who stopped one.
type ending struct {
	// lastExit is nil until an exit has been heard of. died is set if that was the latest run's.
	lastExit        *int
	died            bool
	stopped, killed bool
	signalled       time.Time
	// byUser is Podman's word for a stop, which it also gives for any signal.
	byUser bool
}

// note takes an event, and reports whether the container may look different for it.
func (e *ending) note(message events.Message, stopSignal string) bool {
	switch message.Action {
	case events.ActionDie:
		code, _ := strconv.Atoi(message.Actor.Attributes["exitCode"])
		e.lastExit, e.died = &code, true
	case events.ActionStop:
		*e = ending{lastExit: e.lastExit, died: e.died, stopped: true}
	case events.ActionStart:
		*e = ending{lastExit: e.lastExit}
	case events.ActionKill:
		if e.killed = true; !driver.IsStopSignal(message.Actor.Attributes["signal"], stopSignal) {
			return e.byUser // the exit was then seen first, and taken for a stop
		}
		e.signalled = time.Now()
	default:
	}
	return true
}

// explain adds to an instance what its inspection lacks.
func (e *ending) explain(instance *stack.Instance) {
	if instance.Phase == stack.PhaseRunning && instance.Restarts > 0 {
		instance.ExitCode, instance.ExitUnknown = stack.Value(e.lastExit), e.lastExit == nil
	}
	exited := instance.Phase == stack.PhaseExited
	instance.Stopped, instance.Signalled = exited && (e.stopped || e.byUser && !e.killed), e.signalled
	instance.Excused = exited && (!e.signalled.IsZero() || !e.died && mayFollowStop(instance.ExitCode))
}

// mayFollowStop is true of the codes that a stop, a kill, or the end of the engine or its machine leave.
func mayFollowStop(code int) bool { return slices.Contains([]int{0, 137, 143, 255}, code) }

// missedEvents asks for those of a container that ended before it was first seen, as far as the engine still has them.
func (d *Driver) missedEvents(ctx context.Context, c *container.InspectResponse) (missed []events.Message) {
	restarted := c.State.Running && !c.State.Restarting && c.RestartCount > 0
	doubtful := c.State.Status == container.StateExited && mayFollowStop(c.State.ExitCode)
	// Podman stops reading its events at once if the range has already ended.
	if !restarted && !doubtful || d.onTriton() || d.onPodman() {
		return nil
	}
	// The engine answers when its own clock reaches the end of the range.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	const longestStop = 2 * time.Minute
	stream := d.api().Events(ctx, client.EventsListOptions{
		Since: engineTime(parseTime(c.State.FinishedAt), -longestStop), Until: engineTime(time.Now(), 0),
		Filters: make(client.Filters).Add("type", "container").Add("container", c.ID),
	})
	_ = eachEvent(stream, func(message events.Message) { missed = append(missed, message) }) // it ends with the range
	return missed
}
