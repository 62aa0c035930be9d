package manifest

import (
	"cmp"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tutti/internal/stack"
)

// maxReleaseName is helm's limit.
const maxReleaseName = 53

// providable refuses the resources that a cluster cannot have.
func (s *service) providable() bool {
	switch provider, name := s.spec.Provider, s.spec.Name; {
	case provider.Kind == stack.Plugin:
		s.refuse("provider.type", "%s is a program of this machine, and what it makes may be out of a cluster's reach; declare a provider with an `image` under x-tutti.providers, or pass its outputs in `environment`", provider.Type)
	case provider.Kind == stack.Declared && provider.Image == "":
		s.refuse("provider.type", "a cluster runs no host command; give x-tutti.providers.%s an `image`, and keep this machine's command under its `process`", provider.Type)
	case !isLabel(name):
		s.refuse("", "objects on a cluster cannot be named after it; %s", renameTo(name))
	case provider.Kind == stack.Chart && len(name) > maxReleaseName:
		s.refuse("", "its release has its name, and helm takes at most %d characters; shorten it", maxReleaseName)
	default:
		return true
	}
	return false
}

// translateProvider makes the objects of one run of a declared provider. A chart's are helm's to make, and a
// cloud's bucket has none.
func (s *service) translateProvider() {
	provider := s.spec.Provider
	if s.out.Provider = provider; provider.Kind != stack.Declared {
		return
	}
	run := *s.spec
	run.Provider, run.Tutti.Job, run.Tutti.ReadyTimeout = nil, stack.JobAlways, 0
	run.Compose.Image, run.Compose.Command, run.Compose.StdinOpen = provider.Image, provider.Command, true
	s.spec = &run
	s.credentials = s.findCredentials()
	pod := s.pod(nil)
	pod.Spec.Containers[0].StdinOnce = true
	job := s.job(metav1.ObjectMeta{Name: s.spec.Name, Labels: s.conventionalLabels(), Annotations: map[string]string{}}, pod)
	// These bound a Job that a killed tutti has left. The one that waits for it gives up first, and says why.
	job.Spec.ActiveDeadlineSeconds = new(int64(seconds(cmp.Or(provider.Timeout, stack.LongDeadline))) + 60)
	job.Spec.TTLSecondsAfterFinished, job.Annotations = new(int32(600)), nil
	s.out.Workload = job
	s.own("", job)
	s.addNetworkPolicy(nil)
}

// nameProviderJob comes after the patches, which know the Job by its service's name.
func (s *service) nameProviderJob() {
	if job, ok := s.out.Workload.(*batchv1.Job); ok {
		job.Name = withSuffix(job.Name, "provider")
	}
}

// selector picks the service's pods. Those of a provider get no traffic, and are no instances.
func (s *service) selector() map[string]string {
	if s.out.Provider != nil {
		return map[string]string{LabelStack: asWord(s.Name), LabelOneOff: s.spec.Name}
	}
	return Selector(s.Name, s.spec.Name)
}
