// Package cloud asks for the buckets that AWS and Google Cloud keep.
//
// The clouds' libraries take all their settings from their process's environment, and the daemon serves callers with
// different ones. So each question goes to a process of its own, tutti as the agent, which has the caller's
// environment and ends with its answer. No credential comes back from it.
package cloud

import (
	"fmt"

	"tutti/internal/resource"
	"tutti/internal/stack"
)

// Action is what the agent is asked to do.
type Action string

// The actions. Observe and Inspect change nothing; the second also looks for objects. The values stay,
// since the agent may be a newer binary than its daemon.
const (
	Observe Action = "survey"
	Create  Action = "create"
	Inspect Action = "weigh"
	Delete  Action = "delete"
)

// Question is one piece of work on one bucket.
type Question struct {
	Action Action       `json:"action"`
	Bucket stack.Bucket `json:"bucket"`
	Owner  Owner        `json:"owner"`
	// Site is where the bucket is, or has been planned to be.
	Site *Site `json:"site,omitempty"`
	// Force lets Delete take a bucket whatever it is worth.
	Force bool `json:"force,omitempty"`
}

// Owner is whose a bucket is.
type Owner struct {
	Stack   string `json:"stack"`
	Service string `json:"service"`
	// Place tells a stack on someone's machine from its namesakes on clusters.
	Place string `json:"place"`
	// Person keeps the default names of colleagues apart, who share an account but not a machine.
	Person string `json:"person,omitempty"`
}

// Site says where a bucket is. It is stored, so it only gains fields.
type Site struct {
	Cloud  stack.CloudName `json:"cloud"`
	Bucket string          `json:"bucket"`
	// Account is an AWS account or a Google Cloud project.
	Account  string `json:"account"`
	Region   string `json:"region"`
	Endpoint string `json:"endpoint"`
	// Custom is set where the endpoint is not the cloud's own.
	Custom bool `json:"custom,omitempty"`
}

// Name words what kind of bucket it is, and which.
func (s Site) Name() string {
	if s.Cloud == stack.GCP {
		return "Cloud Storage bucket " + s.Bucket
	}
	return "S3 bucket " + s.Bucket
}

// Holder words the account.
func (s Site) Holder() string {
	holder := "the AWS account " + s.Account
	if s.Cloud == stack.GCP {
		holder = "the Google Cloud project " + s.Account
	}
	if s.Custom {
		holder += " at " + s.Endpoint
	}
	return holder
}

func (s Site) String() string {
	return fmt.Sprintf("%s in %s, region %s", s.Name(), s.Holder(), s.Region)
}

// Result returns the outputs.
func (s Site) Result() resource.Result {
	return resource.Result{Outputs: resource.BucketOutputs(s.Cloud, s.Bucket, s.Endpoint, s.Region)}
}

// State is what is found under a bucket's name.
type State string

// The states.
const (
	Absent  State = "absent"
	Owned   State = "owned"
	Foreign State = "foreign"
	// Hidden is a name that is not among the account's, and that it may not look at.
	Hidden State = "hidden"
)

// Answer says what was found before anything was changed.
type Answer struct {
	Site  Site  `json:"site"`
	State State `json:"state"`
	// HoldsObjects is answered to Inspect.
	HoldsObjects bool `json:"holds_objects,omitempty"`
	// Shared is set if the bucket is this stack's, but another person has made it.
	Shared bool   `json:"shared,omitempty"`
	Err    *Error `json:"fault,omitempty"`
}

// Worth says why the bucket is not deleted unasked, or is empty.
func (a Answer) Worth() string {
	switch {
	case a.HoldsObjects && a.Shared:
		return "was made by another user or machine, and holds objects"
	case a.Shared:
		return "was made by another user or machine"
	case a.HoldsObjects:
		return "holds objects"
	}
	return ""
}

// Error is why a question could not be answered.
type Error struct {
	Reason string `json:"reason"`
	Next   string `json:"next"`
	// Refused is set where the cloud has said no, so that nothing has been made.
	Refused bool `json:"refused,omitempty"`
}

func (e *Error) Error() string { return e.Reason + "; " + e.Next }
