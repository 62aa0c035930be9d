package observe

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tutti/internal/stack"
)

// trouble is what holds a pod or a workload up. It is empty if nothing is known to.
type trouble struct {
	stack.Failure
	// hopeless, crashes and stuck are as on a stack.Workload.
	hopeless bool
	crashes  int
	stuck    bool
}

func because(next, format string, args ...any) trouble {
	return trouble{Failure: stack.Failure{Reason: fmt.Sprintf(format, args...), Next: next}}
}

// becauseOfFile is because with a hint about keys of the Compose file.
func becauseOfFile(next, format string, args ...any) trouble {
	t := because(next, format, args...)
	t.NextInFile = true
	return t
}

// ThenUp ends a hint. A command other than `up` leaves it off.
const ThenUp = ", then run `tutti up`"

func (t trouble) found() bool { return t.Reason != "" }

// graver returns the one that says most about why a rollout will not end, and t among equals.
func (t trouble) graver(other trouble) trouble {
	if !t.found() || other.hopeless && !t.hopeless || other.hopeless == t.hopeless && other.crashes > t.crashes {
		return other
	}
	return t
}

// diagnose takes since when the pod's own container has run.
func (l *look) diagnose(pod *corev1.Pod, own string, since time.Time) (found trouble) {
	switch {
	case pod.DeletionTimestamp != nil, pod.Status.Phase == corev1.PodSucceeded, conditionOf(pod, corev1.PodReady).Status == corev1.ConditionTrue:
		return trouble{}
	case pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "":
		return because("", "its node ended it (%s): %s", pod.Status.Reason, tidy(pod.Status.Message))
	case pod.Spec.NodeName == "":
		return l.unscheduled(pod)
	}
	for i, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		mayEnd := i < len(pod.Status.InitContainerStatuses) || pod.Spec.RestartPolicy != corev1.RestartPolicyAlways
		if end := status.State.Terminated; status.Ready || mayEnd && end != nil && end.ExitCode == 0 {
			continue
		}
		t := l.containerTrouble(pod, status, since)
		if t.found() && status.Name != own {
			t.Reason = "its container " + status.Name + ": " + t.Reason
		}
		found = found.graver(t)
	}
	switch {
	case found.found():
		return found
	case pod.Status.Phase == corev1.PodPending:
		return l.unprepared(pod)
	}
	return l.unready(pod)
}

func (l *look) containerTrouble(pod *corev1.Pod, status corev1.ContainerStatus, since time.Time) trouble {
	waiting := stack.Value(status.State.Waiting)
	message := tidy(waiting.Message)
	switch waiting.Reason {
	case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable", "SignatureValidationFailed":
		return l.unpulled(pod, status, message)
	case "CreateContainerConfigError":
		return missingObject(message).graver(because("", "its container cannot be set up: %s", message))
	case "CreateContainerError", "RunContainerError", "PostStartHookError":
		return unstarted(message)
	}
	// A new run that has only just begun says less than the end of the one before.
	if end := lastEnd(status); end != nil && (status.State.Running == nil || l.isBefore(since.Add(stack.CrashLoopWindow))) {
		t := l.crashed(pod, status, end)
		t.stuck = status.State.Running == nil && status.RestartCount > 0
		return t
	}
	return trouble{}
}

func (l *look) crashed(pod *corev1.Pod, status corev1.ContainerStatus, end *corev1.ContainerStateTerminated) trouble {
	switch end.Reason {
	case "OOMKilled":
		if limit := specOf(pod, status.Name).Resources.Limits; !limit.Memory().IsZero() {
			return because("raise its memory limit"+ThenUp, "out of memory: it was killed at its limit of %s", limit.Memory())
		}
		return becauseOfFile("reserve memory for it in deploy.resources.reservations"+ThenUp, "out of memory: its node had none left, and killed it")
	case "StartError", "ContainerCannotRun":
		return unstarted(tidy(end.Message))
	}
	if mentions(l.events.message(pod.UID, "Killing"), "probe, will be restarted") && (end.ExitCode == 0 || end.ExitCode > 128) {
		return l.failingProbe(pod, "its check keeps failing, so the cluster restarts it")
	}
	exits := int(status.RestartCount)
	if status.State.Running == nil {
		exits++
	}
	t := because("", "exited with code %d", end.ExitCode)
	if t.crashes = exits; exits > 1 {
		t.Reason = fmt.Sprintf("crash loop: %s, %d times", t.Reason, exits)
	}
	if end.ExitCode == 0 {
		t.Next, t.NextInFile = "a cluster restarts whatever exits; if it is meant to end, set x-tutti.job", true
	}
	return t
}

func specOf(pod *corev1.Pod, name string) corev1.Container {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if container.Name == name {
			return container
		}
	}
	return corev1.Container{}
}

// lacksProgram matches how runc and crun say that a command cannot be run.
var lacksProgram = regexp.MustCompile(`exec: ".*?": .*?(not found in \$PATH|no such file or directory|permission denied|is a directory)|executable file .*not found in \$PATH`)

func unstarted(message string) trouble {
	t := because("", "its container cannot start: %s", message)
	if words := lacksProgram.FindString(message); words != "" {
		t = becauseOfFile("fix its `command` or `entrypoint`"+ThenUp, "its program cannot be run: %s", words)
		t.hopeless = true
	}
	t.stuck = true
	return t
}

// transientError matches a pull that may well work the next time.
var transientError = regexp.MustCompile(`(?i)toomanyrequests|too many requests|rate limit|qps exceeded|timeout|timed out|deadline exceeded|context canceled|` +
	`connection reset|\bEOF\b|no space left|internal server error|bad gateway|service unavailable|registryunavailable`)

func (l *look) unpulled(pod *corev1.Pod, status corev1.ContainerStatus, message string) trouble {
	image := specOf(pod, status.Name).Image
	// Before Kubernetes 1.32, only the event kept the reason for a back-off.
	if status.State.Waiting.Reason == "ImagePullBackOff" {
		var told bool
		if _, message, told = strings.Cut(message, "ErrImagePull: "); !told {
			prefix := fmt.Sprintf("Failed to pull image %q: ", image)
			_, message = l.events.last(pod.UID, func(event *corev1.Event) bool { return strings.HasPrefix(event.Message, prefix) })
			message = strings.TrimPrefix(message, prefix)
		}
	}
	t := becauseOfFile("check the image's name and the target's `pull_secrets`"+ThenUp, "its image %s cannot be pulled: %s", image, cmp.Or(message, "the cluster has not said why"))
	words := strings.ReplaceAll(message, strings.Split(image, ":")[0], "")
	switch lost := l.events.message(pod.UID, "FailedToRetrieveImagePullSecret"); {
	case lost != "" && mentions(words, "unauthorized", "denied", "authorization", "credentials"):
		t = because("create it in the namespace", "a Secret for pulling its image %s is missing: %s", image, lost)
	case message == "" || transientError.MatchString(words):
	case mentions(words, "not found", "manifest unknown", "does not exist", "name unknown"):
		t.Reason, t.hopeless = fmt.Sprintf("no such image %s: %s", image, message), true
	default:
		t.hopeless = true
	}
	t.stuck = true
	return t
}

var (
	absentObject = regexp.MustCompile(`(secret|configmap)s? "([^"]+)" not found`)
	absentKey    = regexp.MustCompile(`couldn't find key (\S+) in (Secret|ConfigMap) [^/ ]+/(\S+)`)
)

func missingObject(message string) trouble {
	if found := absentObject.FindStringSubmatch(message); found != nil {
		kind := map[string]string{"secret": "Secret", "configmap": "ConfigMap"}[found[1]]
		return because("create it in the namespace; the pod then starts by itself", "the %s %s is missing", kind, found[2])
	}
	if found := absentKey.FindStringSubmatch(message); found != nil {
		return because("add the key; the pod then starts by itself", "the key %s is missing from the %s %s", found[1], found[2], found[3])
	}
	return trouble{}
}

// unprepared is for a pod that has a node and no container yet.
func (l *look) unprepared(pod *corev1.Pod) trouble {
	// The later reasons show that the node has got past the earlier ones.
	reason, message := l.events.last(pod.UID, withReason("FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedCreatePodSandBox", "NetworkNotReady",
		"SuccessfulAttachVolume", "Pulling", "Pulled", "Created", "Started"))
	var t trouble
	switch reason {
	case "FailedMount", "FailedAttachVolume", "FailedMapVolume":
		t = missingObject(message).graver(because("", "a volume cannot be mounted: %s", message))
	case "FailedCreatePodSandBox", "NetworkNotReady":
		t = because("", "its node cannot set up its pod: %s", message)
	}
	t.stuck = t.found()
	return t
}

// schedulerAside matches what the scheduler tried after it had found no node.
var schedulerAside = regexp.MustCompile(`\.? (no new claims to deallocate|preemption: ).*`)

func (l *look) unscheduled(pod *corev1.Pod) trouble {
	condition := conditionOf(pod, corev1.PodScheduled)
	message := schedulerAside.ReplaceAllString(tidy(condition.Message), "")
	if message == "" || mentions(message, "persistentvolumeclaim", "persistent volumes", "volumebinding") {
		if t := l.unboundClaim(pod); t.found() {
			return t
		}
	}
	if absent := absentClaim.FindStringSubmatch(message); absent != nil {
		return because("create it in the namespace; the pod then starts by itself", "the claim %s is missing", absent[1])
	}
	switch {
	case condition.Reason == corev1.PodReasonSchedulingGated:
		return because("", "a scheduling gate holds it back")
	// The scheduler's words on claims that have since been bound stay until its next try.
	case condition.Status != corev1.ConditionFalse, mentions(message, "unbound immediate") && l.ownsClaims(pod):
		return trouble{}
	}
	return becauseOfFile("ask for less in deploy.resources, loosen its placement, or add a node", "no node fits: %s", message)
}

var absentClaim = regexp.MustCompile(`persistentvolumeclaim "([^"]+)" not found`)

func (l *look) ownsClaims(pod *corev1.Pod) bool {
	return !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && l.claims[v.PersistentVolumeClaim.ClaimName] == nil
	})
}

func (l *look) unboundClaim(pod *corev1.Pod) trouble {
	const next = "set the target's `storage.class` to one that the cluster has, or add a volume that fits"
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		name := volume.PersistentVolumeClaim.ClaimName
		switch claim := l.claims[name]; {
		case claim == nil && mentions(conditionOf(pod, corev1.PodScheduled).Message, "unbound") && !l.awaitsOwnClaim(pod):
			return becauseOfFile(next, "the claim %s is unbound, or another that tutti did not make", name)
		case claim != nil && claim.Status.Phase != corev1.ClaimBound:
			_, said := l.events.last(claim.UID, func(*corev1.Event) bool { return true })
			return becauseOfFile(next, "the claim %s is unbound: %s", name, cmp.Or(said, "no volume of the class "+cmp.Or(stack.Value(claim.Spec.StorageClassName), "(none)")+" has been found for it"))
		}
	}
	return trouble{}
}

func (l *look) awaitsOwnClaim(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		claim := l.claims[stack.Value(v.PersistentVolumeClaim).ClaimName]
		return claim != nil && claim.Status.Phase != corev1.ClaimBound
	})
}

// unready is for a pod whose containers run.
func (l *look) unready(pod *corev1.Pod) trouble {
	ready := conditionOf(pod, corev1.PodReady)
	switch {
	case slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool { return !status.Ready }):
		if t := l.failingProbe(pod, "its check fails"); t.Check != "" {
			return t
		}
	case ready.Reason == "ReadinessGatesNotReady":
		return because("", "a readiness gate holds it back: %s", tidy(ready.Message))
	case l.events.message(pod.UID, "NodeNotReady") != "":
		return because("", "its node %s is not ready", pod.Spec.NodeName)
	}
	return trouble{}
}

var probePrefix = regexp.MustCompile(`^(Startup|Readiness|Liveness) probe (failed|errored[^:]*):\s*`)

func (l *look) failingProbe(pod *corev1.Pod, reason string) trouble {
	t := because("", "%s", reason)
	if message := l.events.message(pod.UID, "Unhealthy"); message != "" {
		t.Check = cmp.Or(probePrefix.ReplaceAllString(message, ""), "it failed with no output")
	}
	return t
}

// refused takes what a controller was told when it asked for a pod.
func refused(message string) trouble {
	message = strings.TrimPrefix(tidy(message), "Error creating: ")
	// The pod's name differs at each try.
	if _, why, ok := strings.Cut(message, " is forbidden: "); ok {
		message = why
	}
	switch {
	case message == "":
		return trouble{}
	case mentions(message, "exceeded quota", "status unknown for quota"):
		return because("raise the quota or free some of it"+ThenUp, "a quota leaves no room for its pod: %s", message)
	case mentions(message, "failed quota"):
		return becauseOfFile("set them in deploy.resources"+ThenUp, "a quota wants limits or reservations on its pod: %s", message)
	// A new namespace gets its service account a moment later, and a webhook may be restarting.
	case mentions(message, "error looking up service account", "failed calling webhook", "internal error", "etcdserver", "dial tcp") || transientError.MatchString(message) && !mentions(message, "denied"):
		return because("", "its pod cannot be created yet: %s", message)
	}
	t := becauseOfFile("change the service, or add a patch to the target"+ThenUp, "admission refuses its pod: %s", message)
	t.hopeless = true
	return t
}
