package manifest

import "tutti/internal/stack"

// ResourceClaim names the claim of a built-in resource, which has no label that tells whose it is.
func ResourceClaim(resource *stack.Service) string {
	return objectName(resource.Name + "-" + resource.Provider.Type)
}
