package stack

import "time"

// OnOwnClock moves a stored or received moment of the past onto this process's monotonic clock, so that what is
// measured from it no longer depends on the time of day. One that seems to lie ahead has just happened.
func OnOwnClock(moment, now time.Time) time.Time { return now.Add(-max(now.Sub(moment), 0)) }

// Soonest returns the first of some moments that lies after now, or zero.
func Soonest(now time.Time, moments ...time.Time) (first time.Time) {
	for _, moment := range moments {
		if moment.After(now) && (first.IsZero() || moment.Before(first)) {
			first = moment
		}
	}
	return first
}
