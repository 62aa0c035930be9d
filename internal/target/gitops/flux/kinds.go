// Package flux has the parts of Flux's objects that tutti reads and writes, and judges their status. It has no I/O.
package flux

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"tutti/internal/target/kube/cluster"
)

// The kinds, in the versions of Flux 2.3 and later.
var (
	GitRepositories  = cluster.Register[GitRepository]("GitRepository", "source.toolkit.fluxcd.io/v1", "gitrepositories")
	HelmRepositories = cluster.Register[HelmRepository]("HelmRepository", "source.toolkit.fluxcd.io/v1", "helmrepositories")
	Kustomizations   = cluster.Register[Kustomization]("Kustomization", "kustomize.toolkit.fluxcd.io/v1", "kustomizations")
	HelmReleases     = cluster.Register[HelmRelease]("HelmRelease", "helm.toolkit.fluxcd.io/v2", "helmreleases")
)

// The annotations that Flux acts on.
const (
	AnnotationRequested = "reconcile.fluxcd.io/requestedAt"
	// AnnotationForce and AnnotationReset, with the value of AnnotationRequested, have a release made and tried anew.
	AnnotationForce = "reconcile.fluxcd.io/forceAt"
	AnnotationReset = "reconcile.fluxcd.io/resetAt"

	AnnotationApply      = "kustomize.toolkit.fluxcd.io/ssa"
	AnnotationPrune      = "kustomize.toolkit.fluxcd.io/prune"
	AnnotationReplace    = "kustomize.toolkit.fluxcd.io/force"
	AnnotationSubstitute = "kustomize.toolkit.fluxcd.io/substitute"
)

// Disabled is the value that switches off what AnnotationPrune or AnnotationSubstitute names.
const Disabled = "disabled"

// Status holds the fields of all the kinds' statuses.
type Status struct {
	ObservedGeneration     int64              `json:"observedGeneration,omitempty"`
	Conditions             []metav1.Condition `json:"conditions,omitempty"`
	LastHandledReconcileAt string             `json:"lastHandledReconcileAt,omitempty"`
	Artifact               struct {
		Revision string `json:"revision"`
	} `json:"artifact,omitzero"`
	LastAppliedRevision string `json:"lastAppliedRevision,omitempty"`
}

// Base is what all the kinds have.
type Base struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Status            Status `json:"status,omitzero"`
}

// Reference names another object.
type Reference struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
}

// GitRepository is a Kustomization's source.
type GitRepository struct {
	Base
	Spec struct {
		URL     string `json:"url"`
		Suspend bool   `json:"suspend"`
		Ref     struct {
			Branch string `json:"branch"`
			Tag    string `json:"tag"`
			SemVer string `json:"semver"`
			Name   string `json:"name"`
			Commit string `json:"commit"`
		} `json:"ref"`
		SparseCheckout []string `json:"sparseCheckout"`
	} `json:"spec"`
}

// Kustomization applies a path of its source.
type Kustomization struct {
	Base
	Spec struct {
		Path               string          `json:"path"`
		SourceRef          Reference       `json:"sourceRef"`
		Suspend            bool            `json:"suspend"`
		TargetNamespace    string          `json:"targetNamespace"`
		NamePrefix         string          `json:"namePrefix"`
		NameSuffix         string          `json:"nameSuffix"`
		ServiceAccountName string          `json:"serviceAccountName"`
		KubeConfig         json.RawMessage `json:"kubeConfig,omitempty"`
	} `json:"spec"`
}

// HelmRepository is where a release's chart comes from.
type HelmRepository struct {
	Base
	Spec struct {
		Type     string `json:"type,omitempty"`
		URL      string `json:"url"`
		Interval string `json:"interval"`
	} `json:"spec"`
}

// HelmRelease installs a chart.
type HelmRelease struct {
	Base
	Spec struct {
		Interval      string          `json:"interval"`
		ReleaseName   string          `json:"releaseName"`
		Suspend       bool            `json:"suspend,omitempty"`
		Timeout       string          `json:"timeout,omitempty"`
		PostRenderers json.RawMessage `json:"postRenderers,omitempty"`
		Chart         struct {
			Spec struct {
				Chart     string    `json:"chart"`
				Version   string    `json:"version,omitempty"`
				SourceRef Reference `json:"sourceRef"`
			} `json:"spec"`
		} `json:"chart"`
		Values     json.RawMessage `json:"values,omitempty"`
		ValuesFrom []Reference     `json:"valuesFrom,omitempty"`
	} `json:"spec"`
}

func copyOf[T any](original *T) *T {
	copied := new(T)
	data, _ := json.Marshal(original) // plain data always marshals
	_ = json.Unmarshal(data, copied)
	return copied
}

// DeepCopyObject implements runtime.Object.
func (o *GitRepository) DeepCopyObject() runtime.Object { return copyOf(o) }

// DeepCopyObject implements runtime.Object.
func (o *Kustomization) DeepCopyObject() runtime.Object { return copyOf(o) }

// DeepCopyObject implements runtime.Object.
func (o *HelmRepository) DeepCopyObject() runtime.Object { return copyOf(o) }

// DeepCopyObject implements runtime.Object.
func (o *HelmRelease) DeepCopyObject() runtime.Object { return copyOf(o) }
