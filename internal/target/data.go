package target

import "tutti/internal/plan"

type (
	// Data is something that may hold data.
	Data = plan.Data
	// Drop selects the data that a removal deletes.
	Drop = plan.Drop
	// Leftovers is what a teardown leaves.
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
