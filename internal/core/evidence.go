package core

import (
	"context"
	"time"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

// logTimeout is how long a failure waits for its log. A busy engine holds the log back while it restarts the container.
const logTimeout = 10 * time.Second

// lastLines returns the end of the log of an instance's latest run, or of the last that crashed, as text that is safe
// to print. A failure stands without them, as under a log driver that cannot be read.
func (c *controller) lastLines(ctx context.Context, instance stack.Instance, crashed bool) []string {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	transcript, stderr, tail := text.NewTranscript(nil), false, 10
	emit := func(line stack.LogLine) error {
		if line.Stderr != stderr {
			stderr = line.Stderr
			transcript.Lines()
		}
		_, err := transcript.Write(line.Data)
		return err
	}
	if reader, ok := c.target.(target.RunReader); ok {
		_ = reader.RunLog(ctx, instance, crashed, tail, emit)
		return transcript.Lines()
	}
	lines := instance.LastRun()
	if crashed {
		lines = instance.CrashedRun()
	}
	// An engine counts a tail from the end of the whole log, which a later run may have filled.
	if lines.Tail = &tail; !lines.Until.IsZero() {
		tail += 1000
	}
	_ = c.target.Logs(ctx, instance, lines, emit)
	return transcript.Lines()
}

// crashExplains reports whether an instance's last crash says more than its present run does.
func crashExplains(instance stack.Instance, now time.Time) bool {
	crashes := instance.Runs.Crashes
	return len(crashes) > 0 && (instance.Phase == stack.PhaseRestarting ||
		instance.Phase == stack.PhaseRunning && instance.Restarts > 0 && now.Sub(instance.UpSince) < max(2*crashes[len(crashes)-1].Lasted, stack.StallTime))
}

// culprit finds the instance that a failure names. Of two with that name it is the replacement.
func (c *controller) culprit(service string, failure *stack.Failure) (found stack.Instance, ok bool) {
	for _, instance := range c.view.Replicas(service) {
		if instance.Name == failure.Instance && (!ok || instance.Phase != stack.PhaseCreated || instance.Error != "") {
			found, ok = instance, true
		}
	}
	return found, ok
}

// addEvidence adds the last lines of the run that has failed. workload is nil off a cluster.
func (c *controller) addEvidence(ctx context.Context, service string, failure *stack.Failure, workload *stack.Workload) {
	if instance, ok := c.culprit(service, failure); ok {
		crashed := crashExplains(instance, time.Now()) || stack.Value(workload).Crashes > 0
		if failure.Lines = c.lastLines(ctx, instance, crashed); len(failure.Lines) == 0 && instance.Error != "" && workload == nil {
			failure.Next = fixAndRetry // it never ran, so its log has nothing to add
		}
	}
}
