package manifest

import (
	"strings"

	"tutti/internal/stack"
)

const (
	perNode    = "has no effect: on a cluster that is a setting of the node"
	cpuTuning  = "has no effect on a cluster; set deploy.resources instead"
	composeOne = "has no effect; write "
	usePatch   = "a patch on the target"
)

// passedOver maps the keys that a pod has no place for to what the user should know.
var passedOver = map[string]string{
	"blkio_config": perNode, "cgroup_parent": perNode, "isolation": perNode, "pids_limit": perNode, "ulimits": perNode,
	"memswap_limit": perNode, "mem_swappiness": perNode, "storage_opt": perNode, "logging": perNode, "cgroup": perNode,
	"cpu_count": cpuTuning, "cpu_percent": cpuTuning, "cpu_rt_period": cpuTuning, "cpu_rt_runtime": cpuTuning,
	"cpuset": cpuTuning, "cpu_shares": cpuTuning, "oom_kill_disable": cpuTuning, "oom_score_adj": cpuTuning,
	"credential_spec": "has no effect: it is for Windows containers",
	"dns":             "has no effect: a pod asks the cluster's DNS, which knows the other services",
	"domainname":      "has no effect: a pod's domain is the cluster's",
	"external_links":  "has no effect; call a Service of another namespace as NAME.NAMESPACE",
	"mac_address":     "has no effect: the cluster gives a pod its addresses",
	"uts":             "has no effect: a pod has the node's host name only with network_mode: host",
	"log_driver":      composeOne + "logging.driver", "log_opt": composeOne + "logging.options",
	"net": composeOne + "network_mode", "dockerfile": composeOne + "build.dockerfile",
}

// refused does the same for the keys whose loss would change data or security.
var refused = map[string]string{
	"devices":             "a pod cannot ask for a device by its path; remove it, and request a device plugin's resource with " + usePatch,
	"device_cgroup_rules": "a pod has no such rules; remove them, and request a device plugin's resource with " + usePatch,
	"models":              "models are not supported; run a model server as a service, and pass its address in `environment`",
	"umask":               "a pod cannot be given one; remove it, and set it in the image's entrypoint",
	"use_api_socket":      "a cluster has no Docker engine to offer; remove it",
	"volume_driver":       "a cluster has storage classes instead; remove it, and set storage.class on the target",
	"volumes_from":        "pods cannot borrow each other's mounts; mount the same named volume in both services",
}

// review names the fields that no other part of the translation looks at.
func (s *service) review() {
	c := &s.spec.Compose
	for _, key := range stack.SetFields(*c) {
		if message, ok := passedOver[key]; ok {
			s.warn(key, "%s", message)
		} else if message, ok := refused[key]; ok {
			s.refuse(key, "%s", message)
		}
	}
	if signal := strings.TrimPrefix(strings.ToUpper(c.StopSignal), "SIG"); signal != "" && signal != "TERM" && signal != "15" {
		s.warn("stop_signal", "has no effect: a cluster sends the image's signal; write STOPSIGNAL %s in the Dockerfile", c.StopSignal)
	}
	for _, name := range s.spec.Dependencies() {
		if c.DependsOn[name].Restart && !s.linksTo(name) {
			s.warn("depends_on."+name+".restart", "has no effect: a pod is replaced only when something of its own changes")
		}
	}
	s.reviewDeploy()
}

func (s *service) reviewDeploy() {
	deploy := stack.Value(s.spec.Compose.Deploy)
	restart, update := stack.Value(deploy.RestartPolicy), stack.Value(deploy.UpdateConfig)
	limits, reserved := stack.Value(deploy.Resources.Limits), stack.Value(deploy.Resources.Reservations)
	const (
		ownBackOff = "has no effect: a cluster restarts by a back-off of its own"
		byPatch    = "has no effect; request the resource with " + usePatch
	)
	for _, field := range []struct {
		key     string
		set     bool
		message string
	}{
		{"mode", deploy.Mode != "" && deploy.Mode != "replicated", "has no effect: it runs as many replicas as the file says, and to completion only with x-tutti.job"},
		{"placement", len(stack.SetFields(deploy.Placement)) > 0, "has no effect; set nodeSelector or affinity with " + usePatch},
		{"endpoint_mode", deploy.EndpointMode != "" && deploy.EndpointMode != "vip", "has no effect: a service with known ports has one address"},
		{"rollback_config", deploy.RollbackConfig != nil, "has no effect: a Deployment goes back by its update_config"},
		{"restart_policy.delay", restart.Delay != nil, ownBackOff},
		{"restart_policy.window", restart.Window != nil, ownBackOff},
		{"update_config.max_failure_ratio", update.MaxFailureRatio != 0, "has no effect: a rollout waits for every new pod"},
		{"update_config.failure_action", s.spec.Rollout(false).OnFailure != stack.Pause && !s.Applied, "is in no object: by itself, a cluster pauses a rollout that fails"},
		{"resources.limits.pids", limits.Pids != 0, perNode},
		{"resources.reservations.pids", reserved.Pids != 0, perNode},
		{"resources.limits.devices", len(limits.Devices) > 0, "has no effect; list them under reservations"},
		{"resources.limits.generic_resources", len(limits.GenericResources) > 0, byPatch},
		{"resources.reservations.generic_resources", len(reserved.GenericResources) > 0, byPatch},
	} {
		if field.set {
			s.warn("deploy."+field.key, "%s", field.message)
		}
	}
}
