package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"tutti/internal/core"
	"tutti/internal/stack"
)

// concludeFailure is conclude for an operation that was to start services. In Compose's place it ends with the line
// that Compose would have, which scripts search for.
func (p *pending) concludeFailure(ctx context.Context, final stack.Operation) error {
	failure := p.app.conclude(final, nil)
	causes := stack.Value(final.Diagnosis).Causes
	if !p.app.globals.asCompose || len(causes) == 0 {
		return failure
	}
	var timedOut time.Duration
	if limit := p.wanted.Request.WaitTimeout; time.Since(p.began) >= limit {
		timedOut = limit
	}
	status, _ := p.app.status(ctx, p.wanted.Ref) // without it, the diagnosis has said all
	if line := composeVerdict(causes[0], status, timedOut); line != "" {
		p.app.console.sayf("%s", line)
	}
	return failure
}

// composeVerdict returns "" for a failure that Compose has no fixed words for. timedOut is a --wait-timeout that has passed.
func composeVerdict(cause stack.Cause, status core.Status, timedOut time.Duration) string {
	if cause.HookExit != 0 {
		return fmt.Sprintf("%s hook exited with status %d", cause.Service, cause.HookExit)
	}
	var instances []core.InstanceStatus
	for _, service := range status.Services {
		instances = append(instances, service.Instances...)
	}
	i := slices.IndexFunc(instances, func(i core.InstanceStatus) bool { return i.Name == cause.Instance })
	if i < 0 {
		return ""
	}
	var verdict string
	switch instance := instances[i]; {
	case instance.Phase == stack.PhaseExited || instance.Phase == stack.PhaseRestarting:
		verdict = fmt.Sprintf("container %s exited (%d)", instance.Name, instance.ExitCode)
	case instance.Phase != stack.PhaseRunning:
		return ""
	case timedOut > 0:
		return fmt.Sprintf("application not healthy after %s", timedOut)
	case cause.Check != "":
		verdict = fmt.Sprintf("container %s is unhealthy", instance.Name)
	default:
		return ""
	}
	if len(cause.Blocked) > 0 {
		return "dependency failed to start: " + verdict
	}
	return verdict
}
