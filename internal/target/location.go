package target

import "tutti/internal/stack"

// Location says where a stack is. The zero value means this machine, or an engine of the user's.
type Location struct {
	Cluster *Cluster    `json:"cluster,omitempty"`
	Triton  *DataCentre `json:"triton,omitempty"`
}

// LocationOf takes what a command or the store has of a stack. Either may be nil.
func LocationOf(connection *Connection, cluster *Cluster) Location {
	if cluster != nil {
		return Location{Cluster: cluster}
	}
	return Location{Triton: stack.Value(connection).Triton}
}

// Type names the target that leads there.
func (l Location) Type() stack.TargetType {
	switch {
	case l.Cluster != nil:
		return l.Cluster.Type()
	case l.Triton != nil:
		return stack.Triton
	}
	return stack.Local
}

// hash tells apart namespaces and accounts, whatever the user calls them.
func (l Location) hash() string {
	if l.Cluster != nil {
		return stack.DigestOf([]string{l.Cluster.Server, l.Cluster.Namespace})[2:14]
	}
	return stack.DigestOf([]string{string(stack.Triton), l.Triton.String()})[2:14]
}

// StackID returns the id of the stack that has a name there.
func (l Location) StackID(name string) string {
	switch l.Type() {
	case stack.Local:
		return name
	case stack.GitOps:
		return name + "@" + l.hash() + "-" + stack.DigestOf([]string{l.Cluster.Route.Kustomization, l.Cluster.Route.Path})[2:8]
	}
	return name + "@" + l.hash()
}

// Tag names the location on what a stack owns elsewhere, such as a cloud's bucket. It is the same with and without
// Git, since data outlasts that change.
func (l Location) Tag() string {
	switch {
	case l.Cluster != nil:
		return "cluster-" + l.hash()
	case l.Triton != nil:
		return "triton-" + l.hash()
	}
	return string(stack.Local)
}

// Places says where a stack of some name is known to be.
type Places struct {
	// Local is set if it has ever been up on this machine.
	Local bool `json:"local"`
	// Clusters are the ones that it is bound to, one for each target, for as long as it or its data is there.
	Clusters []Cluster `json:"clusters"`
	// Triton leads to the data centres that it or its data is in.
	Triton []Connection `json:"triton,omitempty"`
}

// Add takes the arguments of LocationOf.
func (p *Places) Add(connection *Connection, cluster *Cluster) {
	switch l := LocationOf(connection, cluster); {
	case l.Cluster != nil:
		p.Clusters = append(p.Clusters, *cluster)
	case l.Triton != nil:
		p.Triton = append(p.Triton, *connection)
	default:
		p.Local = true
	}
}
