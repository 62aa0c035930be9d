package manifest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tutti/internal/stack"
)

// EachReference visits the names of the Secrets and ConfigMaps that a pod reads.
func EachReference(pod *corev1.PodSpec, visit func(kind string, name *string)) {
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, variable := range c.Env {
			if from := stack.Value(variable.ValueFrom); from.SecretKeyRef != nil {
				visit(KindSecret, &from.SecretKeyRef.Name)
			} else if from.ConfigMapKeyRef != nil {
				visit(KindConfigMap, &from.ConfigMapKeyRef.Name)
			}
		}
		for _, from := range c.EnvFrom {
			if from.SecretRef != nil {
				visit(KindSecret, &from.SecretRef.Name)
			} else if from.ConfigMapRef != nil {
				visit(KindConfigMap, &from.ConfigMapRef.Name)
			}
		}
	}
	for _, volume := range pod.Volumes {
		if volume.Secret != nil {
			visit(KindSecret, &volume.Secret.SecretName)
		} else if volume.ConfigMap != nil {
			visit(KindConfigMap, &volume.ConfigMap.Name)
		}
		for _, source := range stack.Value(volume.Projected).Sources {
			if source.Secret != nil {
				visit(KindSecret, &source.Secret.Name)
			} else if source.ConfigMap != nil {
				visit(KindConfigMap, &source.ConfigMap.Name)
			}
		}
	}
}
