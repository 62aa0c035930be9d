package stack

import (
	"fmt"
	"slices"
	"time"

	"tutti/internal/text"
)

// Crash is an end of a run that no one asked for: one with a code other than 0, or any of a server's.
type Crash struct {
	// At is by this machine's clock.
	At     time.Time     `json:"at"`
	Lasted time.Duration `json:"lasted"`
	Reason string        `json:"reason"`
	// Count is above 1 where it also stands for earlier crashes that no one saw.
	Count int `json:"count"`
}

// Runs is what is remembered of an instance's runs. It is stored, and only gains fields.
type Runs struct {
	// Crashes are the last ones, oldest first. The slice is shared, and never changed in place.
	Crashes []Crash `json:"crashes,omitempty"`
	// Ends is how many ends since the last start by hand are accounted for.
	Ends int `json:"ends,omitempty"`

	// The rest is by the runtime's clock. Started and Ended are the last start and end that were seen.
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	// LogFrom is where the latest run begins in the log. CrashFrom and CrashUntil bound the last one that crashed.
	LogFrom    time.Time `json:"log_from,omitzero"`
	CrashFrom  time.Time `json:"crash_from,omitzero"`
	CrashUntil time.Time `json:"crash_until,omitzero"`
}

// Backoff is a runtime's pause before a restart, which doubles from First to Longest.
type Backoff struct{ First, Longest time.Duration }

// The pauses of Docker, which tutti's host processes have too, and of a kubelet.
var (
	EngineBackoff  = Backoff{100 * time.Millisecond, time.Minute}
	ClusterBackoff = Backoff{10 * time.Second, 5 * time.Minute}
)

// total adds up the first n pauses.
func (b Backoff) total(n int) (sum time.Duration) {
	pause := b.First
	for ; n > 0 && pause < b.Longest; n-- {
		sum, pause = sum+pause, 2*pause
	}
	return sum + time.Duration(n)*b.Longest
}

// Observe takes in how an instance is now. watched is set if it was in sight until a moment ago, so that an end is fresh.
func (r Runs) Observe(i Instance, backoff Backoff, watched bool, now time.Time) Runs {
	if i.Unknown != "" || i.Phase == PhaseCreated {
		return r
	}
	before, runs := r, i.Phase == PhaseRunning || i.Phase == PhasePaused
	if !i.StartedAt.Equal(r.Started) {
		r.Started, r.LogFrom = i.StartedAt, logFrom(i, r.Ended)
	}
	ends, unseen := i.Restarts, i.Restarts-before.Ends
	switch {
	case runs:
	case i.Stopped || i.Stopping || i.Excused || i.Error != "":
		unseen = 0
	case i.Phase == PhaseExited:
		ends, unseen = ends+1, max(1, unseen+1)
	default:
		unseen = max(1, unseen)
	}
	if i.FinishedAt.IsZero() || i.FinishedAt.Equal(before.CrashUntil) {
		r.Ends = ends
		return r
	}
	r.Ends, r.Ended = ends, i.FinishedAt
	if unseen <= 0 || i.ExitCode == 0 && i.Role != RoleServer && !i.ExitUnknown {
		return r
	}

	last := Crash{At: now, Reason: i.Exit(), Count: unseen}
	if !watched || i.FinishedAt.Equal(before.Ended) {
		last.At = OnOwnClock(i.FinishedAt, now)
	}
	if i.ExitUnknown {
		last.Reason = "exited"
	}
	// The runs began with the last that was seen to run, or else after the last end.
	began := slices.MaxFunc([]time.Time{i.CreatedAt, before.Started, before.Ended}, time.Time.Compare)
	if !runs && unseen == 1 {
		began = i.StartedAt
	}
	span := max(i.FinishedAt.Sub(began), 0)
	first, later := spread(span, unseen, backoff, runs, i.FinishedAt.Sub(i.StartedAt))
	r.Crashes = slices.Clone(before.Crashes[max(0, len(before.Crashes)-keptCrashes):])
	if last.Lasted = later; unseen > 1 {
		r.Crashes, last.Count = append(r.Crashes, Crash{At: last.At.Add(first - span), Lasted: first, Reason: last.Reason, Count: 1}), unseen-1
	}
	r.Crashes, r.CrashFrom, r.CrashUntil = append(r.Crashes, last), r.LogFrom, i.FinishedAt
	if runs {
		if r.CrashFrom = before.LogFrom; unseen > 1 || before.Started.IsZero() {
			r.CrashFrom = i.FinishedAt.Add(-later - time.Second)
		}
	}
	return r
}

const keptCrashes = 64

// spread shares out a span among n runs, of which a runtime tells at most the last one's length. They are taken to
// be alike, but for the first, which has whatever time is left.
func spread(span time.Duration, n int, backoff Backoff, lastUnknown bool, last time.Duration) (first, later time.Duration) {
	// A long run starts the pauses over, and so they may not fit.
	if pauses := backoff.total(n - 1); pauses < span {
		span -= pauses
	}
	if later = span / time.Duration(n); lastUnknown || n == 1 {
		return later, later
	}
	const restartTakes = 2 * time.Second
	return span - time.Duration(n-1)*min(later, last+restartTakes), max(last, 0)
}

// logFrom leaves a margin before a run's start, which an engine may note after the first lines are out.
func logFrom(i Instance, ended time.Time) time.Time {
	if i.FinishedAt.Before(i.StartedAt) && i.FinishedAt.After(ended) {
		ended = i.FinishedAt
	}
	if ended.IsZero() && i.Restarts == 0 {
		return time.Time{}
	}
	return i.StartedAt.Add(-max(0, min(time.Second, i.StartedAt.Sub(ended)/2)))
}

// Since returns the crashes after a moment, and how many they stand for.
func (r Runs) Since(moment time.Time) (crashes []Crash, count int) {
	for _, crash := range r.Crashes {
		if crash.At.After(moment) {
			crashes, count = append(crashes, crash), count+crash.Count
		}
	}
	return crashes, count
}

// RecentCrashes are the ones that still count against an instance. A job's tries do not.
func (i Instance) RecentCrashes(now time.Time) (crashes []Crash, count int) {
	if i.Role == RoleJob {
		return nil, 0
	}
	return i.Runs.Since(now.Add(-CrashMemory))
}

// Probation is how long a run must last to count, after the recent crashes.
func (i Instance) Probation(now time.Time) (longest time.Duration) {
	crashes, _ := i.RecentCrashes(now)
	for _, crash := range crashes {
		longest = max(longest, crash.Lasted)
	}
	return min(2*longest, LongestProbation)
}

// DescribeCrashes words the recent crashes, or returns "".
func (i Instance) DescribeCrashes(now time.Time) string {
	crashes, count := i.RecentCrashes(now)
	if count == 0 {
		return ""
	}
	last := crashes[len(crashes)-1]
	return fmt.Sprintf("it has crashed %s; the last run %s after %s", text.Count(count, "time"), last.Reason, text.Duration(last.Lasted))
}

// LastRun selects the log of the present run, or of the last.
func (i Instance) LastRun() LogRange { return LogRange{Since: i.Runs.LogFrom} }

// CrashedRun selects the log of the last run that crashed, unless there is none.
func (i Instance) CrashedRun() LogRange {
	if i.Runs.CrashUntil.IsZero() || !i.Live() && i.FinishedAt.Equal(i.Runs.CrashUntil) {
		return i.LastRun()
	}
	// No restart is as quick as this.
	const margin = 50 * time.Millisecond
	return LogRange{Since: i.Runs.CrashFrom, Until: i.Runs.CrashUntil.Add(margin)}
}
