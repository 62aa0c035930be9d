package session

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/manifest"
)

// labelRun tells a one-off pod from all others, for the NetworkPolicy that is its alone.
const labelRun = "tutti.run"

// OneOff is what a single run of a service is on a cluster.
type OneOff struct {
	target.OneOff
	Pod *corev1.Pod
	// Private are copies that go with the pod, so that what it is given changes nothing that runs.
	Private []cluster.Object
	// Shared are to be made if they are missing, and outlast it.
	Shared []cluster.Object
}

// NewOneOff makes a bare pod of a service's template and other objects, which it takes over.
func NewOneOff(run target.OneOff, template *corev1.PodTemplateSpec, objects []cluster.Object) *OneOff {
	service, id := run.Service.Name, strings.ToLower(rand.Text()[:8])
	labels := manifest.Owner(run.Project.Name)
	labels[manifest.LabelOneOff], labels[labelRun] = service, id
	pod := cluster.Pods.New().(*corev1.Pod)
	pod.ObjectMeta, pod.Spec = metav1.ObjectMeta{Name: run.Name, Labels: template.Labels, Annotations: template.Annotations}, template.Spec
	delete(pod.Labels, manifest.LabelService)
	// Nothing replaces this pod, and these were made without the stack's key, so they would let a secret be guessed.
	delete(pod.Annotations, manifest.AnnotationInputs)
	delete(pod.Annotations, manifest.AnnotationOutputs)
	maps.Copy(pod.Labels, labels)
	pod.Spec.RestartPolicy, pod.Spec.ReadinessGates = corev1.RestartPolicyNever, nil
	o := &OneOff{OneOff: run, Pod: pod}
	o.dropServing()

	renamed := map[manifest.Ref]string{}
	for _, object := range objects {
		ref, own := manifest.RefOf(object), object.GetLabels()[manifest.LabelService] != ""
		switch object := object.(type) {
		case *corev1.Secret, *corev1.ConfigMap:
		case *networkingv1.NetworkPolicy:
			object.Spec.PodSelector = metav1.LabelSelector{MatchLabels: map[string]string{labelRun: id}}
		case *corev1.PersistentVolumeClaim:
			if own {
				o.makeScratch(object.Name)
				continue
			}
			o.Shared = append(o.Shared, object)
			continue
		default:
			if !own { // the name that it links another service by
				o.Shared = append(o.Shared, object)
			}
			continue
		}
		renamed[ref] = ref.Name + "-run-" + id
		object.SetName(renamed[ref])
		object.SetLabels(labels)
		object.SetAnnotations(nil)
		o.Private = append(o.Private, object)
	}
	manifest.EachReference(&pod.Spec, func(kind string, name *string) {
		if private, ok := renamed[manifest.Ref{Kind: kind, Name: *name}]; ok {
			*name = private
		}
	})
	return o
}

func (o *OneOff) main() *corev1.Container {
	containers := o.Pod.Spec.Containers
	return &containers[max(0, slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == o.Service.Name }))]
}

// dropServing takes out what is there for the sake of traffic.
func (o *OneOff) dropServing() {
	main := o.main()
	main.StartupProbe, main.ReadinessProbe, main.LivenessProbe, main.Ports = nil, nil, nil, nil
	main.StdinOnce = main.Stdin && !o.Detach
	if pause := stack.Value(stack.Value(main.Lifecycle).PreStop).Sleep; pause != nil {
		main.Lifecycle.PreStop = nil
		o.Pod.Spec.TerminationGracePeriodSeconds = new(stack.Value(o.Pod.Spec.TerminationGracePeriodSeconds) - pause.Seconds)
	}
	// With no grace, a pod is forgotten while it may still run.
	o.Pod.Spec.TerminationGracePeriodSeconds = new(max(1, stack.Value(o.Pod.Spec.TerminationGracePeriodSeconds)))
}

// makeScratch gives the pod an anonymous volume of its own.
func (o *OneOff) makeScratch(claim string) {
	for i, volume := range o.Pod.Spec.Volumes {
		if stack.Value(volume.PersistentVolumeClaim).ClaimName == claim {
			o.Pod.Spec.Volumes[i].VolumeSource = corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
		}
	}
}

// joinClaims sends the pod to the node on which another has one of its claims, if only one node can. The scheduler
// does not see to that.
func (o *OneOff) joinClaims(ctx context.Context, client *cluster.Client) error {
	for _, volume := range o.Pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil || stack.Value(o.Pod.Spec.Affinity).NodeAffinity != nil {
			continue
		}
		name := volume.PersistentVolumeClaim.ClaimName
		claim, err := client.Get(ctx, cluster.Claims, name)
		if err != nil {
			return err
		} else if claim == nil || !slices.Equal(claim.(*corev1.PersistentVolumeClaim).Spec.AccessModes, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}) {
			continue
		}
		pods, _, err := client.List(ctx, cluster.Pods, cluster.Selector{Labels: manifest.LabelStack + "=" + o.Pod.Labels[manifest.LabelStack], Fields: "status.phase=Running"})
		if err != nil {
			return err
		}
		for _, other := range pods {
			spec := other.(*corev1.Pod).Spec
			if slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return stack.Value(v.PersistentVolumeClaim).ClaimName == name }) {
				node := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{spec.NodeName}}
				o.Pod.Spec.Affinity = new(stack.Value(o.Pod.Spec.Affinity))
				o.Pod.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
					NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{node}}},
				}}
			}
		}
	}
	return nil
}
