package kube

import (
	"cmp"
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"tutti/internal/resource"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/manifest"
)

// makePassword leaves one that is there as it is, whoever made it.
func (t *Target) makePassword(ctx context.Context, service *stack.Service) error {
	name := service.Rendering.Password
	if name == "" || t.mirror.Get(cluster.Secrets, name) != nil {
		return nil
	}
	secret := newSecret(name, manifest.Owner(t.stack))
	secret.Labels[manifest.LabelData], secret.Data[manifest.PasswordKey] = "true", []byte(t.passwordFor(ctx, service))
	annotate(secret, annotationObject, refOf(secret).String())
	made, err := t.client.Create(ctx, secret)
	if err == nil {
		t.mirror.Put(made)
	} else if !apierrors.IsAlreadyExists(err) {
		return refusal(refOf(secret), err)
	}
	return nil
}

// passwordFor brings back the password of a Secret that has been deleted, since pods that run still have it. The
// stack's state has a copy, unless an earlier release wrote that. A password that is nowhere is made anew.
func (t *Target) passwordFor(ctx context.Context, service *stack.Service) string {
	password := t.recall().Passwords[service.Rendering.Password]
	for _, pod := range t.view.Replicas(service.Name) {
		if password != "" || !pod.Live() {
			continue
		}
		var printed strings.Builder
		command := target.Command{Args: []string{"sh", "-c", `printf %s "$` + resource.PasswordVariable(service.Provider.Type) + `"`}}
		if code, err := t.Exec(ctx, pod, command, target.Streams{Out: &printed}); err == nil && code == 0 {
			password = printed.String()
		}
	}
	return cmp.Or(password, resource.NewOwner(service.Provider.Type).Password)
}

// withPasswords adds the passwords that the resources' Secrets hold now to earlier copies.
func (t *Target) withPasswords(copies map[string]string) map[string]string {
	if copies == nil {
		copies = map[string]string{}
	}
	for _, secret := range cluster.All[*corev1.Secret](t.mirror, cluster.Secrets) {
		if password := secret.Data[manifest.PasswordKey]; secret.Labels[manifest.LabelData] != "" && len(password) > 0 {
			copies[secret.Name] = string(password)
		}
	}
	return copies
}
