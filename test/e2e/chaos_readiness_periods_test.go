package e2e

import (
	"cmp"
	"time"
)

// This file restates the periods that the manual promises, and takes nothing from tutti's code. They decide only in
// which column a trial is counted. Times are from the server's start.

const (
	leastLifeUnchecked = 500 * time.Millisecond
	longestBusyWait    = 10 * time.Second
	longestIdleWait    = 10 * time.Second
	longestHold        = 5 * time.Second
	defaultMonitor     = 5 * time.Second
)

// countsAt is when an instance that does not crash counts as ready.
func (s readinessStack) countsAt() time.Duration {
	declaresPort := !s.Nginx || s.Expose
	switch {
	case s.Check != noCheck:
		return s.Start
	case !s.Busy, s.ListenEarly && declaresPort:
		return leastLifeUnchecked
	}
	return max(leastLifeUnchecked, min(s.Start, longestBusyWait))
}

// watchedUntil is the earliest that `up -d` may return, with or without --wait.
func (s readinessStack) watchedUntil(wait bool) time.Duration {
	var period time.Duration
	if wait && s.Check != noCheck {
		period = min(s.Interval, longestHold)
	}
	if s.hasUpdateConfig() || s.Rollback == rollbackByFlag {
		period = max(period, cmp.Or(s.Monitor, defaultMonitor))
	}
	return s.countsAt() + period
}

func (s readinessStack) checkBudget() time.Duration { return s.StartPeriod + checkRetries*s.Interval }

// isServer says whether an exit with 0 is a failure.
func (s readinessStack) isServer() bool { return !s.Nginx || s.Check != noCheck && s.Restart != "no" }

// withinPeriods says whether all that decides the truth shows while tutti must still be looking.
func (s readinessStack) withinPeriods(wait bool) bool {
	switch {
	case s.brokenCheck():
		return true
	case s.Crashes && s.CrashCode == 0 && !s.isServer():
		return false
	case s.Crashes && s.CrashRuns == 0:
		return s.CrashAfter < s.watchedUntil(wait)
	case s.Check == noCheck:
		return s.Start <= s.watchedUntil(wait)
	}
	return s.Busy || s.Start < max(s.checkBudget(), longestIdleWait)
}
