package helm

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"tutti/internal/resource"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// Ref names an object of a release, in the release's namespace.
type Ref struct{ Kind, Name string }

func (r Ref) String() string { return r.Kind + "/" + r.Name }

// Content is what a revision consists of.
type Content struct {
	// Description is helm's account of how it ended.
	Description string
	Hooks       []Ref
	// Uninstalled are the objects that go with the release.
	Uninstalled []Ref
	// Replicas holds how many each Deployment and StatefulSet asks for.
	Replicas map[Ref]int
	// HoldsData is set unless it is plain that uninstalling loses nothing, and SeesOff if hooks run then.
	HoldsData, SeesOff bool
}

var documentStart = regexp.MustCompile(`(?m)^---`)

// Content decodes the revision.
func (r Revision) Content() (Content, error) {
	var release struct {
		Info     struct{ Description string }
		Config   json.RawMessage
		Manifest string
		Hooks    []struct {
			Ref
			Events []string
		}
	}
	if err := r.decode(&release); err != nil {
		return Content{HoldsData: true}, err
	}
	c := Content{Description: text.OneLine(hider(release.Config)(release.Info.Description)), Replicas: map[Ref]int{}}
	for _, hook := range release.Hooks {
		c.Hooks = append(c.Hooks, hook.Ref)
		c.SeesOff = c.SeesOff || slices.Contains(hook.Events, "pre-delete") || slices.Contains(hook.Events, "post-delete")
	}
	c.HoldsData = c.SeesOff
	for _, document := range documentStart.Split(release.Manifest, -1) {
		var o listed
		if yaml.Unmarshal([]byte(document), &o) != nil { // helm has applied it, so it is of a kind with other fields
			c.HoldsData = true
		} else {
			c.add(o, r.Namespace)
		}
	}
	return c, nil
}

// hider returns what hides the credentials among a chart's values in a text.
func hider(values json.RawMessage) func(string) string {
	return resource.NewJournal(&stack.Service{Provider: &stack.Provider{Options: string(values)}}, nil, nil).Hide
}

// listed is an object in a manifest, or a List of them.
type listed struct {
	Kind     string
	Metadata struct {
		Name, Namespace string
		Annotations     map[string]string
	}
	Spec struct {
		Replicas             *int
		VolumeClaimTemplates []json.RawMessage
		Template             podTemplate
		JobTemplate          struct {
			Spec struct{ Template podTemplate }
		}
	}
	Items []listed
}

type podTemplate struct {
	Spec struct{ Volumes []corev1.Volume }
}

// stateless lists the kinds that a chart can make again as they were. Any other may stand for a database.
var stateless = []string{
	"", "List", "Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob", "Service", "Ingress", "IngressClass", "HTTPRoute", "NetworkPolicy", "ConfigMap", "Secret",
	"ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding", "PodDisruptionBudget", "HorizontalPodAutoscaler", "PriorityClass",
	"ValidatingWebhookConfiguration", "MutatingWebhookConfiguration", "APIService", "ServiceMonitor", "PodMonitor", "PrometheusRule",
}

func (c *Content) add(o listed, namespace string) {
	// Whatever mounts a claim may need a password that the chart has generated to read it again.
	mountsClaim := slices.ContainsFunc(slices.Concat(o.Spec.Template.Spec.Volumes, o.Spec.JobTemplate.Spec.Template.Spec.Volumes), func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil
	})
	c.HoldsData = c.HoldsData || mountsClaim || len(o.Spec.VolumeClaimTemplates) > 0 || !slices.Contains(stateless, o.Kind) || IsKept(o.Metadata.Annotations)
	if !IsKept(o.Metadata.Annotations) && cmp.Or(o.Metadata.Namespace, namespace) == namespace {
		c.Uninstalled = append(c.Uninstalled, Ref{o.Kind, o.Metadata.Name})
	}
	if (o.Kind == "Deployment" || o.Kind == "StatefulSet") && cmp.Or(o.Metadata.Namespace, namespace) == namespace {
		c.Replicas[Ref{o.Kind, o.Metadata.Name}] = *cmp.Or(o.Spec.Replicas, new(1))
	}
	for _, item := range o.Items {
		c.add(item, namespace)
	}
}

// ReleaseOf names the release that an object is a part of, or returns "". A hook is of none.
func ReleaseOf(o metav1.Object) string {
	if o.GetAnnotations()["meta.helm.sh/release-namespace"] != o.GetNamespace() {
		return ""
	}
	return o.GetAnnotations()["meta.helm.sh/release-name"]
}

// IsHook reports whether helm has made an object as a hook.
func IsHook(o metav1.Object) bool { return o.GetAnnotations()["helm.sh/hook"] != "" }

// TakesAlong reports whether uninstalling deletes a claim: one of the chart's, or one that an object of it owns.
func (c Content) TakesAlong(claim metav1.Object) bool {
	return slices.Contains(c.Uninstalled, Ref{"PersistentVolumeClaim", claim.GetName()}) || slices.ContainsFunc(claim.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return slices.Contains(c.Uninstalled, Ref{owner.Kind, owner.Name})
	})
}

// AnnotationPolicy has helm leave an object, if its value is keep.
const AnnotationPolicy = "helm.sh/resource-policy"

// IsKept reports whether an object's annotations ask for it to outlive its release.
func IsKept(annotations map[string]string) bool {
	return strings.EqualFold(strings.TrimSpace(annotations[AnnotationPolicy]), "keep")
}
