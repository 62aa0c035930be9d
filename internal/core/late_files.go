package core

import (
	"slices"

	"tutti/internal/host/filestore"
	"tutti/internal/plan"
	"tutti/internal/stack"
)

// awaitsFiles reports whether a job of this `up` may write a step's configs or secrets before its turn.
func (x *executor) awaitsFiles(n *node) bool {
	if x.asItIs() || x.plan.Rollback || n.service.Kind() != stack.Container || x.stack.can.Workloads {
		return false
	}
	if _, unmade := n.service.UnmadeFile(); unmade {
		return true
	}
	return slices.ContainsFunc(n.service.Files, isUsersFile) && n.comesAfterJob(map[*node]bool{})
}

func isUsersFile(file stack.File) bool { return file.Path != "" && file.CopyOf == "" }

func (n *node) comesAfterJob(seen map[*node]bool) bool {
	return slices.ContainsFunc(n.after, func(dependency *node) bool {
		if seen[dependency] {
			return false
		}
		seen[dependency] = true
		return dependency.service.IsJob() && dependency.step.Action != plan.Keep || dependency.comesAfterJob(seen)
	})
}

// withCurrentFiles returns the service with the digests that its files have now.
func (x *executor) withCurrentFiles(n *node, service *stack.Service) *stack.Service {
	if !x.awaitsFiles(n) {
		return service
	}
	current := *service
	current.Files = slices.Clone(service.Files)
	for i, file := range current.Files {
		if !isUsersFile(file) {
			continue
		}
		if digest, err := filestore.Digest(file.Path); err == nil { // the start reports one that is missing
			current.Files[i].Digest = digest
		}
	}
	return &current
}
