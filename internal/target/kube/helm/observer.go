package helm

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tutti/internal/stack"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/observe"
)

// Observer judges each release as one workload, whose parts are the chart's own.
type Observer struct {
	parts observe.Observer
	// decoded holds the releases of the last look, since decoding one takes far longer than judging it.
	decoded map[string]*release
	// orders holds those that a controller makes, as of the last look.
	orders map[string]order
}

type release struct {
	Revision
	Content
	unreadable error
}

// part is one workload of a release.
type part struct {
	Ref
	live cluster.Object
	hook bool
}

// Observe takes the latest revision of each release, and the objects of the whole namespace.
func (o *Observer) Observe(revisions map[string]Revision, objects observe.Objects, now time.Time) observe.Observation {
	o.decode(revisions)
	parts := map[string][]part{}
	o.parts.ServiceOf = func(kind string, workload metav1.Object) string {
		p := part{Ref: Ref{kind, workload.GetName()}, live: workload.(cluster.Object), hook: IsHook(workload)}
		for name, r := range o.decoded {
			if r.has(p) && workload.GetDeletionTimestamp() == nil {
				parts[name] = append(parts[name], p)
				return name + "/" + p.String()
			}
		}
		return ""
	}
	seen := o.parts.Observe(objects, now)
	whole := observe.Observation{Workloads: map[string]*stack.Workload{}, Again: seen.Again}
	for name, r := range o.decoded {
		whole.Workloads[name] = r.judge(parts[name], seen.Workloads)
	}
	counts := map[string]int{}
	for _, instance := range seen.Instances {
		name, ref, _ := strings.Cut(instance.Service, "/")
		own := seen.Workloads[instance.Service]
		if own == nil && isJob(ref) { // a hook that is over
			continue
		}
		if own != nil && instance.Digest == own.Digest {
			instance.Digest = revisions[name].Digest()
		}
		counts[name]++
		instance.Service, instance.Index = name, counts[name]
		whole.Instances = append(whole.Instances, instance)
	}
	return whole
}

func (o *Observer) decode(revisions map[string]Revision) {
	known := o.decoded
	o.decoded = map[string]*release{}
	for name, revision := range revisions {
		r := known[name]
		if r == nil || r.ResourceVersion != revision.ResourceVersion {
			r = &release{Revision: revision}
			r.Content, r.unreadable = revision.Content()
		}
		o.decoded[name] = r
	}
}

// has counts a hook only if this revision has made it, and has not got past it.
func (r *release) has(p part) bool {
	if p.hook {
		return r.Status() != Deployed && slices.Contains(r.Hooks, p.Ref) && !p.live.GetCreationTimestamp().Time.Before(r.CreationTimestamp.Time)
	}
	return ReleaseOf(p.live) == r.Release()
}

func (r *release) judge(parts []part, judged map[string]*stack.Workload) *stack.Workload {
	w := &stack.Workload{Service: r.Release(), Digest: r.Digest(), Verdict: stack.Verdict{State: stack.IsReady}}
	// Hooks come first, since while one is not done the other parts may be those of the last revision.
	slices.SortStableFunc(parts, func(a, b part) int { return rank(b.hook) - rank(a.hook) })
	for _, p := range parts {
		own := *judged[r.Release()+"/"+p.String()]
		if own.Service = p.String(); own.Replicas == 0 && !r.Halted(p.live) {
			if isObserved(p.live) {
				continue
			}
			own.Verdict = stack.Verdict{State: stack.Starting, Reason: "waiting for the cluster to take it up"}
		}
		if w.Parts = append(w.Parts, own); r.Busy() && r.Number() > 1 && !p.hook {
			own.Hopeless, own.Crashes = false, 0
		}
		add(w, own)
	}
	gone := r.lacks(parts)
	w.Unfinished = r.Status() != Deployed || gone != "" || slices.ContainsFunc(w.Parts, func(p stack.Workload) bool { return isJob(p.Service) && p.State == stack.Failed })
	switch {
	case r.unreadable != nil:
		fail(w, r.unreadable.Error())
	case r.Busy():
		if w.Installing = r.Number(); !w.Hopeless {
			w.Verdict = stack.Verdict{State: stack.Starting, Reason: strings.TrimSuffix("helm has not finished: "+w.Reason, ": ")}
		}
	case r.Status() == Failed && slices.ContainsFunc(parts, func(p part) bool { return p.hook && stack.Value(w.Cause).Part == p.String() }):
		w.State, w.Hopeless = stack.Failed, true
	case r.Status() == Failed:
		fail(w, "helm failed: "+r.Description)
	case gone != "":
		fail(w, gone+" is gone from the cluster: something else removed it")
		w.Cause.Next = "tutti up"
	}
	return w
}

func isJob(ref string) bool { return strings.HasPrefix(ref, cluster.Jobs.Name+"/") }

func rank(first bool) int {
	if first {
		return 1
	}
	return 0
}

const fixChart = "fix the chart or its values, then run `tutti up`"

// add makes a release no better than one of its parts.
func add(w *stack.Workload, p stack.Workload) {
	w.Pulling, w.Stuck = w.Pulling || p.Pulling, append(w.Stuck, p.Stuck...)
	if !isJob(p.Service) {
		w.Replicas, w.Ready = w.Replicas+p.Replicas, w.Ready+p.Ready
	}
	graver := p.Cause != nil && (w.Cause == nil || cmp.Or(rank(p.Hopeless)-rank(w.Hopeless), p.Crashes-w.Crashes) > 0)
	if graver {
		w.Cause, w.Hopeless, w.Crashes = new(*p.Cause), p.Hopeless, p.Crashes
		w.Cause.Part, w.Cause.PartReason = p.Service, p.Cause.Reason
		if w.Cause.Reason = p.Service + ": " + p.Cause.Reason; p.Cause.NextInFile { // whose keys do not reach a chart
			w.Cause.Next = fixChart
		}
	}
	if graver || w.Cause == nil && slices.Index(stack.States, p.State) < slices.Index(stack.States, w.State) {
		if w.Verdict = p.Verdict; p.Reason != "" && p.State != stack.Stopped {
			w.Reason = p.Service + ": " + p.Reason
		}
	}
}

func fail(w *stack.Workload, reason string) {
	w.Verdict, w.Cause = stack.Verdict{State: stack.Failed, Reason: reason}, &stack.Failure{Reason: reason, Next: fixChart}
	w.Hopeless, w.Crashes = true, 0
}

// lacks names a Deployment or StatefulSet of the manifest that is not among the parts, or returns "".
func (r *release) lacks(parts []part) string {
	for _, ref := range slices.SortedFunc(maps.Keys(r.Replicas), func(a, b Ref) int { return cmp.Compare(a.String(), b.String()) }) {
		if !slices.ContainsFunc(parts, func(p part) bool { return p.Ref == ref }) {
			return ref.String()
		}
	}
	return ""
}
