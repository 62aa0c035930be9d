package triton

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"tutti/internal/stack"
	"tutti/internal/target/local/docker"
	"tutti/internal/target/triton/cloudapi"
	"tutti/internal/text"
)

// run is what is known of a machine's present or last run, beyond what CloudAPI lists.
type run struct {
	// state and updated are the machine's as of the last listing.
	state   cloudapi.State
	updated time.Time
	// started tells this run from the last. upSince is that by this machine's clock.
	started, upSince time.Time
	// finished is when it ended, if the Docker endpoint has told that.
	finished time.Time
	// unconfirmed is set from the start of a run until it has been seen to last.
	unconfirmed bool

	// Only the Docker endpoint tells exit codes and restarts. followed is set where it is asked for them, and due
	// where its last answer may be out of date.
	followed, due bool
	inspection    *docker.Inspection
	uninspected   error
	// stopped is set when tutti has ended this run.
	stopped bool
	// reach is whether the port of its `ready` check can be reached from here, or nil if that has not been tried.
	reach *bool
}

func runs(state cloudapi.State) bool { return state == cloudapi.Running || state == cloudapi.Stopping }

// advance takes in a listing that began at some time, after any inspection that it led to. A new run has to be
// seen to last, unless it is found by chance: at first sight, or outside an operation in a machine that is not followed.
func (r *run) advance(m member, began, now time.Time, operating bool) {
	first, started := r.state == "", r.started
	found := first || !r.followed && !operating
	switch {
	case r.inspection != nil:
		started = r.startOf(r.inspection)
	case runs(m.State) && !runs(r.state) && r.state != cloudapi.Offline && r.state != cloudapi.Unknown:
		if started = m.Updated; !started.After(r.started) { // its clock is coarse
			started = r.started.Add(time.Nanosecond)
		}
	case first && m.State != cloudapi.Provisioning && m.State != cloudapi.Failed:
		started = m.Created
	}
	if !started.Equal(r.started) {
		r.started, r.upSince, r.unconfirmed, r.stopped = started, now, !found, r.stopped && !runs(m.State)
		if found {
			r.upSince = now.Add(-max(now.Sub(started), stack.SettleTime))
		}
	} else if began.Sub(r.upSince) >= stack.SettleTime {
		r.unconfirmed = false
	}
	r.state, r.updated, r.unconfirmed = m.State, m.Updated, r.unconfirmed && m.State == cloudapi.Running
}

// startOf makes up for a zone's forgetting its start when it stops: a run that was never seen to start goes by its end.
func (r *run) startOf(seen *docker.Inspection) time.Time {
	before := r.finished
	if r.finished = seen.FinishedAt; seen.Live() {
		r.finished = time.Time{}
	}
	switch {
	case !seen.StartedAt.IsZero():
		return seen.StartedAt
	case r.started.IsZero(), seen.FinishedAt.IsZero(), !before.IsZero() && seen.FinishedAt.After(before):
		return seen.FinishedAt
	}
	return r.started
}

// instanceOf maps a machine to an instance.
func instanceOf(m member, r run, now time.Time) stack.Instance {
	i := m.tags.Instance
	i.ID, i.CreatedAt, i.StartedAt, i.UpSince, i.Unconfirmed, i.Addresses = m.ID, m.Created, r.started, r.upSince, r.unconfirmed, m.IPs
	i.Linked = nil
	for _, id := range m.tags.Linked {
		i.Linked = append(i.Linked, cloudapi.MachineID(id))
	}
	if seen := r.inspection; seen != nil {
		i.PID, i.Restarts, i.ExitCode, i.FinishedAt = seen.PID, seen.Restarts, seen.ExitCode, seen.FinishedAt
		i.Image, i.ImageID, i.Command, i.Ports = seen.Image, seen.ImageID, seen.Command, slices.Clone(seen.Ports)
		for n, port := range i.Ports {
			if port.Published != 0 {
				i.Ports[n].HostIP = m.address()
			}
		}
	}
	switch m.State {
	case cloudapi.Provisioning:
		i.Phase, i.Pending = stack.PhaseCreated, "it is being provisioned"
	case cloudapi.Ready:
		i.Phase, i.Error = stack.PhaseRestarting, "it is booting"
	case cloudapi.Running, cloudapi.Stopping:
		i.Phase, i.Stopping = stack.PhaseRunning, m.State == cloudapi.Stopping
		if r.inspection != nil && r.inspection.Phase == stack.PhaseExited && !r.stopped { // which CloudAPI has yet to learn
			r.describeEnd(&i, now)
		}
	case cloudapi.Stopped:
		r.describeEnd(&i, now)
	case cloudapi.Failed:
		i.Phase, i.Broken, i.Error = stack.PhaseCreated, true, failedToProvision
	case cloudapi.Offline:
		i.Phase, i.Unknown = stack.PhaseRunning, "its compute node does not answer"
	default:
		i.Phase, i.Unknown = stack.PhaseRunning, fmt.Sprintf("CloudAPI gives its state as %q", m.State)
	}
	if i.Phase == stack.PhaseRunning && m.address() != "" {
		i.Backends = map[string]string{}
		for name, port := range m.tags.Endpoints {
			if r.reach == nil || *r.reach || !slices.Contains(m.tags.Unpublished, port) {
				i.Backends[name] = net.JoinHostPort(m.address(), strconv.Itoa(port))
			}
		}
	}
	if ready := i.Checks.Ready; ready != nil && ready.Log == "" && i.Phase == stack.PhaseRunning && i.Backends[ready.Endpoint] == "" {
		i.Checks.Ready = nil
	}
	return i
}

const failedToProvision = "its machine failed to provision"

// restartTimeout is how long after its back-off a machine that is to restart is taken to be about to.
const restartTimeout = 10 * time.Second

func (r run) describeEnd(i *stack.Instance, now time.Time) {
	i.Phase, i.PID, i.Ports = stack.PhaseExited, 0, nil
	switch seen := r.inspection; {
	case r.stopped, seen == nil && r.uninspected == nil:
		i.Stopped = true
	case seen == nil:
		i.Error = "it has stopped, and its exit code is not known: " + text.OneLine(r.uninspected.Error())
	case seen.Phase == stack.PhaseCreated:
		i.Phase = stack.PhaseCreated
	case !seen.Restart.Allows(seen.ExitCode, seen.Restarts):
	case now.Sub(seen.FinishedAt) < 100*time.Millisecond<<min(seen.Restarts, 12)+restartTimeout:
		i.Phase = stack.PhaseRestarting
	default: // only a stop keeps it down
		i.Stopped = true
	}
}

// address is the machine's public one, if it has one.
func (m member) address() string {
	if len(m.IPs) == 0 {
		return m.PrimaryIP
	}
	return cmp.Or(m.PrimaryIP, m.IPs[0])
}
