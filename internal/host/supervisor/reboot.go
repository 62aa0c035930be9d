package supervisor

import (
	"time"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
)

// fromBefore reports whether the instance last ran in an earlier boot.
func (r Record) fromBefore(boot string) bool { return r.Boot != "" && r.Boot != boot }

// afterReboot returns what becomes of a record from an earlier boot.
func (r Record) afterReboot(boot string, now time.Time) Record {
	ran := r.unfinished()
	// Both ids and start times come round again, so the old identity may now be a stranger's.
	r.Process, r.Boot, r.Lost = proc.Identity{}, boot, false
	if ran {
		r.Phase, r.FinishedAt = stack.PhaseExited, now
	}
	switch {
	case r.Job:
		if ran && !r.Stopped {
			r.Error = "the machine restarted while it ran"
		}
	case r.Restart.AfterReboot(r.Stopped):
		r.Phase, r.Lost, r.Stopped, r.Restarts, r.Error = stack.PhaseRestarting, true, false, 0, "the machine restarted"
	case ran:
		r.Stopped, r.Error = true, ""
	}
	return r
}
