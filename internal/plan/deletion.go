package plan

import (
	"cmp"
	"slices"
)

// Deletion names something that holds data, and that a plan deletes for good.
type Deletion struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

func (d Deletion) String() string { return d.Kind + " " + d.Name }

// Deleting returns the step that deletes something with its data.
func Deleting(kind, name, reason string) ResourceStep {
	return ResourceStep{Kind: kind, Name: name, Action: Remove, Reason: reason, Deletes: &Deletion{kind, name}}
}

// AddResources adds steps, and lists the data that they delete.
func (p *Plan) AddResources(steps ...ResourceStep) {
	p.Resources = append(p.Resources, steps...)
	for _, step := range steps {
		if step.Deletes != nil && step.Action == Remove {
			p.AddDeletion(*step.Deletes)
		}
	}
}

// AddDeletion keeps Deletes sorted, with each entry once.
func (p *Plan) AddDeletion(d Deletion) {
	at, listed := slices.BinarySearchFunc(p.Deletes, d, func(a, b Deletion) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	if !listed {
		p.Deletes = slices.Insert(p.Deletes, at, d)
	}
}

// Confirmed is what a user has agreed to on seeing a plan. An operation that carries it does no more than that.
type Confirmed struct {
	// Instances holds the ids of those that the plan acts on.
	Instances []string   `json:"instances,omitempty"`
	Deletes   []Deletion `json:"deletes,omitempty"`
}

// Confirm returns what a yes to the plan agrees to.
func (p Plan) Confirm() *Confirmed {
	confirmed := &Confirmed{Deletes: p.Deletes}
	for _, step := range p.Steps {
		for _, instance := range step.Instances {
			confirmed.Instances = append(confirmed.Instances, instance.ID)
		}
	}
	return confirmed
}
