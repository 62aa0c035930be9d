package kube

import (
	corev1 "k8s.io/api/core/v1"

	"tutti/internal/stack"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/manifest"
)

// Secrets implements target.SecretHolder. It does not read `external` ones.
func (t *Target) Secrets(service *stack.Service) (values []string) {
	if password, ok := t.mirror.Get(cluster.Secrets, stack.Value(service.Rendering).Password).(*corev1.Secret); ok {
		values = append(values, string(password.Data[manifest.PasswordKey]))
	}
	for _, file := range service.Files {
		if !file.Secret {
			continue
		}
		for _, holder := range cluster.All[*corev1.Secret](t.mirror, cluster.Secrets) {
			if value, holds := holder.Data[file.Name]; holds && isOwned(holder) && serviceOf(holder) == "" {
				values = append(values, string(value))
			}
		}
	}
	return values
}
