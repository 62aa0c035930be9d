package observe

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tutti/internal/stack"
)

// reportLag is how much longer than elsewhere a container with no check must stay up. A kubelet looks at its
// containers once a second, so it may call one running that has exited.
const reportLag = 800 * time.Millisecond

// member is a pod, as tutti sees it.
type member struct {
	stack.Instance
	trouble trouble
	pulling bool
}

// ShownContainer is the status of the service's own container, unless an init container holds that up.
func ShownContainer(pod *corev1.Pod, service string) corev1.ContainerStatus {
	own := StatusOf(pod, ownContainer(pod, service).Name)
	if own.State.Running == nil && own.State.Terminated == nil && own.RestartCount == 0 {
		for _, status := range pod.Status.InitContainerStatuses {
			if !status.Ready {
				return status
			}
		}
	}
	// A failing sidecar's log is the one that explains.
	for _, status := range pod.Status.ContainerStatuses {
		if own.Ready && !status.Ready && status.RestartCount > 0 {
			return status
		}
	}
	return own
}

// ownContainer allows for sidecars that a patch or a webhook has put first.
func ownContainer(pod *corev1.Pod, service string) corev1.Container {
	at := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == service })
	return pod.Spec.Containers[max(at, 0)]
}

// StatusOf has only the name until the node has reported the container. pod may be nil.
func StatusOf(pod *corev1.Pod, container string) corev1.ContainerStatus {
	if pod == nil {
		return corev1.ContainerStatus{Name: container}
	}
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == container {
			return status
		}
	}
	return corev1.ContainerStatus{Name: container}
}

func conditionOf(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// isHusk is true of what a cluster keeps of a server's pod after an eviction. Another has taken its place.
func isHusk(pod *corev1.Pod) bool {
	return hasEnded(pod) && pod.DeletionTimestamp == nil && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways
}

func hasProbe(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.ReadinessProbe != nil || c.StartupProbe != nil })
}

func (l *look) inspect(service string, pod *corev1.Pod) member {
	own := ownContainer(pod, service)
	status := StatusOf(pod, own.Name)
	m := member{Instance: stack.Instance{
		ID: string(pod.UID), Name: pod.Name, Service: service, Kind: stack.Container, Phase: stack.PhaseCreated,
		CreatedAt: pod.CreationTimestamp.Time, Restarts: int(status.RestartCount), Stopping: pod.DeletionTimestamp != nil,
		Image: own.Image, ImageID: strings.TrimPrefix(status.ImageID, "docker-pullable://"), Command: slices.Concat(own.Command, own.Args), Labels: pod.Labels,
	}}
	for _, port := range own.Ports {
		m.Ports = append(m.Ports, stack.Port{Target: int(port.ContainerPort), Protocol: strings.ToLower(string(port.Protocol))})
	}
	for _, address := range pod.Status.PodIPs {
		m.Addresses = append(m.Addresses, address.IP)
	}
	since := l.sight(service, pod, status)
	if end := lastEnd(status); end != nil {
		m.StartedAt, m.FinishedAt, m.ExitCode, m.ExitNote = end.StartedAt.Time, end.FinishedAt.Time, int(end.ExitCode), exitNote(end)
		if m.Phase = stack.PhaseRestarting; pod.Spec.RestartPolicy == corev1.RestartPolicyNever || m.Stopping {
			m.Phase = stack.PhaseExited
		}
	}
	if running := status.State.Running; running != nil {
		m.Phase, m.StartedAt, m.UpSince = stack.PhaseRunning, running.StartedAt.Time, since.Add(reportLag)
	}
	if hasEnded(pod) {
		m.Phase = stack.PhaseExited
	}
	m.trouble, m.pulling = l.diagnose(pod, own.Name, since), l.isPulling(pod)
	m.trouble.Instance = pod.Name
	switch m.Phase {
	case stack.PhaseCreated:
		m.Pending = cmp.Or(m.trouble.Reason, l.awaited(pod, m.pulling))
	case stack.PhaseRunning:
		l.readHealth(&m, pod)
	case stack.PhaseExited:
		if m.Stopped = m.Stopping; pod.Status.Phase == corev1.PodFailed && m.ExitCode == 0 {
			m.Error = cmp.Or(m.trouble.Reason, "its pod failed")
		}
	default:
	}
	return m
}

// sight returns since when, by this machine's clock, a container has run.
func (l *look) sight(service string, pod *corev1.Pod, status corev1.ContainerStatus) time.Time {
	seen, known := l.before[pod.UID]
	if running := status.State.Running; running != nil && (seen.since.IsZero() || seen.run != status.ContainerID) {
		seen.run, seen.since = status.ContainerID, l.now
		// Only for what was running before anyone looked is the node's clock of use.
		if started := running.StartedAt.Add(time.Second); !known && started.Before(l.now) {
			seen.since = started
		}
	}
	seen.service = service
	l.seen[pod.UID] = seen
	return seen.since
}

func (l *look) readHealth(m *member, pod *corev1.Pod) {
	switch ready := conditionOf(pod, corev1.PodReady); {
	case ready.Status != corev1.ConditionTrue:
		m.Health, m.CheckOutput = stack.HealthPending, cmp.Or(m.trouble.Check, m.trouble.Reason)
		if m.CheckFails = m.trouble.Check != ""; m.trouble.crashes > 0 && m.Restarts > 0 { // the core tells of its own crashes
			m.CheckOutput = m.trouble.Check
		}
		if ready.LastTransitionTime.After(m.StartedAt) { // it has been ready in this run
			m.Health = stack.HealthFailing
		}
	case hasProbe(pod):
		m.Health = stack.HealthPassing
	default:
		l.isBefore(m.UpSince.Add(stack.SettleTime))
	}
}

func lastEnd(status corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	return cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
}

func exitNote(end *corev1.ContainerStateTerminated) string {
	switch end.Reason {
	case "OOMKilled":
		return "out of memory"
	case "StartError", "ContainerCannotRun", "ContainerStatusUnknown":
		return tidy(end.Message)
	}
	return ""
}

func (l *look) isPulling(pod *corev1.Pod) bool {
	reason, _ := l.events.last(pod.UID, withReason("Pulling", "Pulled", "Failed", "BackOff"))
	return reason == "Pulling" && pod.Status.Phase == corev1.PodPending
}

// awaited says what a pod is waiting for when nothing is wrong.
func (l *look) awaited(pod *corev1.Pod, pulling bool) string {
	switch {
	case pod.Spec.NodeName == "":
		return "waiting for a node"
	case pulling:
		return "pulling its image"
	case len(pod.Spec.InitContainers) > 0 && conditionOf(pod, corev1.PodInitialized).Status == corev1.ConditionFalse:
		return "running its init containers"
	}
	return "creating its container"
}
