package stack

import "cmp"

// These are all the ways in which a record changes between one plan's intent and the next.

// Stop notes that the user wants the service not to run.
func (r *Record) Stop() { r.Idle, r.Pending, r.Held, r.Failure = true, false, false, nil }

// Follow notes that someone has stopped or started its instances without tutti.
func (r *Record) Follow(stopped bool) { r.Idle = stopped }

// Hold says whether its step, if one is pending, goes on by itself once nothing holds it up.
func (r *Record) Hold(held bool) { r.Held = held && r.Pending && r.Failure == nil }

// Apply notes that its step has been carried out.
func (r *Record) Apply() { r.Pending, r.Held = false, false }

// Abandon notes that its step, if one is pending, is not going to be.
func (r *Record) Abandon() { r.Idle, r.Pending, r.Held = r.Idle || r.Pending, false, false }

// Complete notes that it has run to a clean end, which outweighs a missed deadline.
func (r *Record) Complete() { r.Completed, r.Failure = cmp.Or(r.Digest, "unknown"), nil }

// Fail notes why it is not up.
func (r *Record) Fail(failure *Failure) { r.Failure, r.Held = failure, false }

// Recover notes that it has come right by itself.
func (r *Record) Recover() { r.Failure = nil }

// HandOver notes that a program on this machine runs in its place.
func (r *Record) HandOver(to Interception) { r.Intercept, r.Failure = &to, nil }

// TakeBack ends that. Unless it was stopped, it is to start again, even if a command gets in between.
func (r *Record) TakeBack() {
	r.Intercept, r.Pending = nil, !r.Idle
	r.Hold(true)
}
