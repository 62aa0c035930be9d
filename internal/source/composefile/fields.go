package composefile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// fieldChecks each return the place and the wording of a problem within a service, or "".
var fieldChecks = []func(*stack.Service) (path, string){
	settingsProblem, scaleProblem, resourcesProblem,
	watchProblem, mountsProblem, restartProblem, signalProblem, providerProblem,
}

func settingsProblem(s *stack.Service) (path, string) {
	c, build := &s.Compose, stack.Value(s.Compose.Build)
	test, replicas := stack.Value(c.HealthCheck).Test, stack.Value(c.Deploy).Replicas
	switch {
	case c.Image == "" && c.Build == nil && c.Provider == nil && s.Kind() != stack.Process:
		return servicePath(s.Name), "there is nothing to run; set image or build, or x-tutti.process to run its command on the host"
	case build.Dockerfile != "" && build.DockerfileInline != "":
		return servicePath(s.Name, "build", "dockerfile_inline"), "cannot go with dockerfile; keep one"
	case c.Platform != "" && len(build.Platforms) > 0 && !slices.Contains(build.Platforms, c.Platform):
		return servicePath(s.Name, "build", "platforms"), fmt.Sprintf("lacks the service's platform; add %s", c.Platform)
	case c.NetworkMode != "" && len(c.Networks) > 0:
		return servicePath(s.Name, "network_mode"), "cannot go with networks; keep one"
	case len(test) > 0 && !slices.Contains([]string{"CMD", "CMD-SHELL", "NONE"}, test[0]):
		return servicePath(s.Name, "healthcheck", "test"), "a list must start with CMD, CMD-SHELL or NONE; put CMD first"
	case stack.Value(c.Scale) < 0:
		return servicePath(s.Name, "scale"), "must be 0 or more"
	case stack.Value(replicas) < 0:
		return servicePath(s.Name, "deploy", "replicas"), "must be 0 or more"
	case c.Scale != nil && replicas != nil && *c.Scale != *replicas:
		return servicePath(s.Name, "scale"), "differs from deploy.replicas; keep one"
	}
	return nil, ""
}

func resourcesProblem(s *stack.Service) (path, string) {
	c, resources := &s.Compose, stack.Value(s.Compose.Deploy).Resources
	var field, other string
	switch limits, reserved := resources.Limits, resources.Reservations; {
	case limits != nil && c.CPUS != 0 && c.CPUS != limits.NanoCPUs.Value():
		field, other = "cpus", "limits.cpus"
	case limits != nil && c.MemLimit != 0 && c.MemLimit != limits.MemoryBytes:
		field, other = "mem_limit", "limits.memory"
	case limits != nil && c.PidsLimit != 0 && c.PidsLimit != limits.Pids:
		field, other = "pids_limit", "limits.pids"
	case reserved != nil && c.MemReservation != 0 && c.MemReservation != reserved.MemoryBytes:
		field, other = "mem_reservation", "reservations.memory"
	default:
		return nil, ""
	}
	return servicePath(s.Name, field), fmt.Sprintf("differs from deploy.resources.%s; set it only there", other)
}

func watchProblem(s *stack.Service) (path, string) {
	rules := stack.Value(s.Compose.Develop).Watch
	for i, rule := range rules {
		if rule.Target == "" && rule.Action != types.WatchActionRebuild && rule.Action != types.WatchActionRestart {
			return servicePath(s.Name, "develop", "watch", item(len(rules)-i)), fmt.Sprintf("%s needs a path in the container; set target", rule.Action)
		}
	}
	return nil, ""
}

func mountsProblem(s *stack.Service) (path, string) {
	mounted := map[string]bool{}
	for i, tmpfs := range s.Compose.Tmpfs {
		target, _, _ := strings.Cut(tmpfs, ":")
		if mounted[target] {
			return servicePath(s.Name, "tmpfs", item(len(s.Compose.Tmpfs)-i)), target + " is mounted twice; keep one"
		}
		mounted[target] = true
	}
	for _, mount := range s.Compose.Volumes {
		if mounted[mount.Target] {
			return servicePath(s.Name, "volumes", entry(mount.Target)), mount.Target + " is mounted twice; keep one"
		}
		mounted[mount.Target] = true
	}
	return nil, ""
}

func restartProblem(s *stack.Service) (path, string) {
	modes := []string{types.RestartPolicyNo, types.RestartPolicyAlways, types.RestartPolicyOnFailure, types.RestartPolicyUnlessStopped}
	// Compose takes either set of words in either place.
	known := func(mode string) bool {
		return mode == "" || mode == "none" || mode == "any" || slices.Contains(modes, mode)
	}
	mode, limit, limited := strings.Cut(s.Compose.Restart, ":")
	if !known(mode) {
		return servicePath(s.Name, "restart"), fmt.Sprintf("unknown value %q%s", mode, text.Suggest(mode, modes))
	}
	if n, err := strconv.Atoi(limit); limited && (err != nil || n < 0 || n > 0 && mode != types.RestartPolicyOnFailure) {
		return servicePath(s.Name, "restart"), "only on-failure takes a limit, which is a count; write it as in on-failure:3"
	}
	if condition := stack.Value(stack.Value(s.Compose.Deploy).RestartPolicy).Condition; !known(condition) {
		return servicePath(s.Name, "deploy", "restart_policy", "condition"),
			fmt.Sprintf("unknown value %q%s", condition, text.Suggest(condition, []string{"none", "on-failure", "any"}))
	}
	return nil, ""
}

func signalProblem(s *stack.Service) (path, string) {
	if name := s.Compose.StopSignal; name != "" && s.Kind() == stack.Process {
		if _, err := proc.ParseSignal(name); err != nil {
			return servicePath(s.Name, "stop_signal"), fmt.Sprintf("%q is not a signal; write it as in SIGTERM or SIGINT", name)
		}
	}
	return nil, ""
}

func scaleProblem(s *stack.Service) (path, string) {
	field, problem := s.ScaleProblem()
	at := servicePath(s.Name)
	for _, key := range field {
		at = at.to(key)
	}
	return at, problem
}
