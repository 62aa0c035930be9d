package helm

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tutti/internal/stack"
	"tutti/internal/target/kube/observe"
)

// labelOrder is the one by which Flux names the HelmRelease that an object is of.
const labelOrder = "helm.toolkit.fluxcd.io/name"

// order is a release that has been asked of a controller.
type order struct {
	digest string
	// earlier names the pods that were there when the digest changed, and pods those of the last look.
	earlier, pods []string
}

// ObserveOrdered is Observe for releases that a controller makes. It takes the controller's word on each, and adds
// what their pods say.
func (o *Observer) ObserveOrdered(told map[string]stack.Workload, objects observe.Objects, now time.Time) observe.Observation {
	o.parts.ServiceOf = func(kind string, workload metav1.Object) string {
		name := cmp.Or(workload.GetLabels()[labelOrder], ReleaseOf(workload))
		if _, ordered := told[name]; !ordered {
			return ""
		}
		return name + "/" + Ref{kind, workload.GetName()}.String()
	}
	seen, before := o.parts.Observe(objects, now), o.orders
	whole := observe.Observation{Workloads: map[string]*stack.Workload{}, Again: seen.Again}
	o.orders = map[string]order{}
	for name, word := range told {
		known := before[name]
		if known.digest != word.Digest {
			known.earlier = known.pods
		}
		o.orders[name] = order{digest: word.Digest, earlier: known.earlier}
		whole.Workloads[name] = judgeOrdered(word, known.earlier, seen.Workloads)
	}
	for _, instance := range seen.Instances {
		name, _, _ := strings.Cut(instance.Service, "/")
		own := seen.Workloads[instance.Service]
		if own == nil && !instance.Stopping {
			continue
		}
		if own != nil && instance.Digest == own.Digest {
			instance.Digest = told[name].Digest
		}
		known := o.orders[name]
		known.pods = append(known.pods, instance.Name)
		o.orders[name], instance.Service, instance.Index = known, name, len(known.pods)
		whole.Instances = append(whole.Instances, instance)
	}
	return whole
}

func judgeOrdered(word stack.Workload, earlier []string, judged map[string]*stack.Workload) *stack.Workload {
	w := &stack.Workload{Service: word.Service, Digest: word.Digest, Verdict: stack.Verdict{State: stack.IsReady}, Unfinished: word.Unfinished}
	for _, key := range slices.Sorted(maps.Keys(judged)) {
		part, isPart := *judged[key], false
		if part.Service, isPart = strings.CutPrefix(key, word.Service+"/"); !isPart || part.Replicas == 0 {
			continue
		}
		// The controller may not yet have replaced what the last generation broke.
		if !word.State.OK() && slices.Contains(earlier, stack.Value(part.Cause).Instance) {
			part.Hopeless, part.Crashes, part.State = false, 0, stack.Starting
		}
		w.Parts = append(w.Parts, part)
		add(w, part)
	}
	switch {
	case word.Hopeless:
		cause := *word.Cause
		if w.Cause != nil {
			cause.Reason, cause.Instance, cause.Check = cause.Reason+"; "+w.Cause.Reason, w.Cause.Instance, w.Cause.Check
		}
		w.Verdict, w.Cause, w.Hopeless = stack.Verdict{State: stack.Failed, Reason: cause.Reason}, &cause, true
	case !word.State.OK() && w.Cause == nil:
		w.Verdict = word.Verdict
	}
	return w
}
