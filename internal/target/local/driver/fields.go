package driver

import (
	"tutti/internal/stack"
)

// SwarmOnly names the `deploy` settings that mean nothing on one machine.
func SwarmOnly(service *stack.Service) []stack.Notice {
	deploy := stack.Value(service.Compose.Deploy)
	restart, limits, reserved := stack.Value(deploy.RestartPolicy), stack.Value(deploy.Resources.Limits), stack.Value(deploy.Resources.Reservations)
	var notices []stack.Notice
	for _, field := range []struct {
		key string
		set bool
	}{
		{"mode", deploy.Mode != "" && deploy.Mode != "replicated"},
		{"labels", len(deploy.Labels) > 0},
		{"placement", len(stack.SetFields(deploy.Placement)) > 0},
		{"endpoint_mode", deploy.EndpointMode != ""},
		{"restart_policy.delay", restart.Delay != nil},
		{"restart_policy.window", restart.Window != nil},
		{"update_config.max_failure_ratio", stack.Value(deploy.UpdateConfig).MaxFailureRatio != 0},
		{"rollback_config.max_failure_ratio", stack.Value(deploy.RollbackConfig).MaxFailureRatio != 0},
		{"resources.limits.devices", len(limits.Devices) > 0},
		{"resources.limits.generic_resources", len(limits.GenericResources) > 0},
		{"resources.reservations.cpus", reserved.NanoCPUs != 0},
		{"resources.reservations.pids", reserved.Pids != 0},
		{"resources.reservations.generic_resources", len(reserved.GenericResources) > 0},
	} {
		if field.set {
			notices = append(notices, stack.Notice{Service: service.Name, Field: "deploy." + field.key,
				Message: "has no effect: it is for a cluster, and Compose passes it over too"})
		}
	}
	return notices
}
