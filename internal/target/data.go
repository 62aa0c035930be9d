package target

import "tutti/internal/plan"

// The planner decides on these.
type (
	Data      = plan.Data
	Drop      = plan.Drop
	Leftovers = plan.Leftovers
)

// NamedVolume describes a Docker volume that carries the project's label.
func NamedVolume(name string) Data {
	return Data{Deletion: plan.Deletion{Kind: plan.Volume, Name: name}, Volume: name}
}

// AnonymousVolume describes one that an instance of a service has, or had.
func AnonymousVolume(name, service string) Data {
	return Data{Deletion: plan.Deletion{Kind: plan.Volume, Name: name}, Service: service}
}
