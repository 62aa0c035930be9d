package target

import "tutti/internal/stack"

// SecretHolder is a Target that keeps some of a stack's secrets where its specs do not show them.
type SecretHolder interface {
	// Secrets returns the values of a service's secrets and generated password, as last observed.
	Secrets(service *stack.Service) []string
}
