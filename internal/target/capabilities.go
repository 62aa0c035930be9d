package target

import "tutti/internal/stack"

// Capabilities is how a type of target differs from others. The core goes by these, and never by the type.
type Capabilities struct {
	// Workloads is set where the target schedules, rolls and restarts instances by itself. It is then an Orchestrator,
	// and plans work on whole services.
	Workloads bool
	// SharedState is set where others deploy the same stack. The target is then a StateBackend, and the authority.
	SharedState bool
	// Local is set where the stack runs on this machine or on the user's own engine, which holds its images.
	Local bool
	// AlwaysConnected is set where the connection is the stack's place, so that it is needed even with no containers.
	AlwaysConnected bool
	// CopiesFiles is set where an instance is sent the content of its configs and secrets as it starts.
	CopiesFiles bool
	// BuildsBases is set where ResolveImage also builds what an image is built from.
	BuildsBases bool
	// SkipsChecks is set where a service may be left without its check. The plan has then said so, and those that
	// wait for it to be healthy make do with its running.
	SkipsChecks bool
	// Backoff is how the runtime spaces the restarts of an instance that keeps crashing.
	Backoff stack.Backoff
	// Ephemeral says why data goes with its instance, on a target that is an EphemeralStorage.
	Ephemeral string
	// Reachable names the instances that can still be ended while others cannot be asked.
	Reachable string
	Refusals  Refusals
}

// Refusals holds the message for each thing that a target cannot do, and "" for what it can.
type Refusals struct {
	Import, Intercept, Pause, Stats, HostRoute string
	// These are for --index with `stop` or `start`, --renew-anon-volumes, --pull always, and the scaling of a job.
	// Index and ScaleJob are formats, which take the command's name and the job's.
	Index, RenewVolumes, PullAlways, ScaleJob string
}
