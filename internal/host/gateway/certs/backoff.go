package certs

import (
	"slices"
	"time"
)

// Authorities limit failed validations: Let's Encrypt to five an hour for a name.
const (
	firstPause   = time.Minute
	pauseGrowth  = 3
	longestPause = 6 * time.Hour
	// rateLimitPause follows an authority's word that a limit has been reached. No retry cuts it short.
	rateLimitPause = 15 * time.Minute
	// retriesAnHour bounds the orders that a user's commands bring forward.
	retriesAnHour = 4
)

const rateLimited = "rateLimited"

// backoff is what is remembered of a host's failed orders. It is stored, so that no restart begins them anew.
type backoff struct {
	// Request is that of the failure. The user who changes it may have mended the cause.
	Request  Request     `json:"request"`
	Failure  *Failure    `json:"failure,omitempty"`
	FailedAt time.Time   `json:"failed_at,omitzero"`
	Retries  []time.Time `json:"retries,omitempty"`
}

func (b *backoff) fail(failure Failure, now time.Time) {
	failure.Attempts = 1
	if b.Failure != nil {
		failure.Attempts += b.Failure.Attempts
	}
	pause := firstPause
	for range failure.Attempts - 1 {
		pause = min(pauseGrowth*pause, longestPause)
	}
	if failure.Problem == rateLimited {
		pause = max(pause, rateLimitPause)
	}
	failure.NextTry = now.Add(pause)
	b.Failure, b.FailedAt = &failure, now
}

// retry reports whether it has made the next order due now.
func (b *backoff) retry(now time.Time) bool {
	b.Retries = slices.DeleteFunc(b.Retries, func(t time.Time) bool { return now.Sub(t) >= time.Hour })
	switch {
	case !b.holds(now), len(b.Retries) >= retriesAnHour:
		return false
	case b.Failure.Problem == rateLimited && now.Sub(b.FailedAt) < rateLimitPause:
		return false
	}
	due := *b.Failure // a reader may have the other
	due.NextTry = now
	b.Failure, b.Retries = &due, append(b.Retries, now)
	return true
}

// holds reports whether an order has to wait. A clock that was set back does not prolong that.
func (b *backoff) holds(now time.Time) bool {
	return b.Failure != nil && now.Before(b.Failure.NextTry) && b.Failure.NextTry.Sub(now) <= longestPause
}
