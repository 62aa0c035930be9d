package target

import "tutti/internal/plan"

// Data is something that holds data, with what its target knows of whose it is.
type Data struct {
	plan.Deletion
	// Volume is the real name of the file's volume that it is or stands for.
	Volume string
	// Service is the owner of what is no named volume.
	Service string
}

// NamedVolume describes a Docker volume that carries the project's label.
func NamedVolume(name string) Data {
	return Data{Deletion: plan.Deletion{Kind: plan.Volume, Name: name}, Volume: name}
}

// AnonymousVolume describes one that an instance of a service has, or had.
func AnonymousVolume(name, service string) Data {
	return Data{Deletion: plan.Deletion{Kind: plan.Volume, Name: name}, Service: service}
}

// Drop selects the data that a removal deletes; nil keeps all. In a plan it is the rule for what may go. In an
// operation it is that plan's list, so a target asks it before each deletion and decides nothing itself.
type Drop func(Data) bool

// Takes reports whether some data goes.
func (d Drop) Takes(data Data) bool { return d != nil && d(data) }
