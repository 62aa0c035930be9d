package process

import (
	"fmt"
	"slices"
	"strings"

	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
)

// honoured lists the service keys that apply to a host process. Any other that is set gets a notice, so a key
// that a later compose-go adds is reported without a change here.
var honoured = []string{
	"name", "command", "environment", "env_file", "depends_on", "healthcheck", "restart", "stop_signal", "stop_grace_period",
	"scale", "deploy", "profiles", "attach", "container_name", "logging", "pre_start", "post_start", "pre_stop", "extends", "develop",
	"tty", "stdin_open",
}

// guarded lists the keys whose loss would change data or security.
var guarded = []string{"user", "read_only", "cap_drop", "security_opt", "userns_mode", "network_mode", "volumes", "volumes_from", "tmpfs", "secrets", "configs"}

var hints = map[string]string{
	"ports":       "declare the port under x-tutti.endpoints",
	"expose":      "declare the port under x-tutti.endpoints",
	"working_dir": "set x-tutti.process.working_dir",
}

// Review names what a host process cannot honour. Where the service also has an image, such keys describe its
// container, so they are only listed.
func Review(service *stack.Service) []stack.Notice {
	compose := service.Compose
	hasImage := compose.Image != "" || compose.Build != nil
	r := driver.Review{Service: service}
	r.CheckSwarmOnly()

	var unused []string
	for _, key := range stack.SetFields(compose) {
		_, onDefault := compose.Networks["default"]
		switch {
		case slices.Contains(honoured, key), key == "image", key == "build", key == "entrypoint" && !hasImage,
			key == "networks" && onDefault && len(compose.Networks) == 1,
			key == "network_mode" && compose.NetworkMode == "host",
			key == "platform" && !hasImage:
		default:
			unused = append(unused, key)
		}
	}
	if len(stack.SetFields(stack.Value(compose.Deploy).Resources)) > 0 {
		unused = append(unused, "deploy.resources")
	}
	if logging := stack.Value(compose.Logging); !slices.Contains([]string{"", "local", "json-file"}, logging.Driver) {
		unused = append(unused, "logging.driver")
	}
	if hasImage && len(unused) > 0 {
		r.Warn("", "it runs as a host process here, so these do not apply: "+strings.Join(unused, ", "))
		unused = nil
	}
	for _, key := range unused {
		switch {
		case slices.Contains(guarded, key):
			r.Refuse(key, "a host process cannot honour this, and running without it would change data or security; remove it, or run the service in a container")
		case hints[key] != "":
			r.Warn(key, "has no effect on a host process; "+hints[key])
		default:
			r.Warn(key, "has no effect on a host process")
		}
	}

	if _, err := logLimits(service); err != nil {
		r.Refuse("logging.options", err.Error())
	}
	for i, hook := range compose.PreStart {
		if hook.Image != "" && hook.Image != compose.Image {
			r.Refuse(fmt.Sprintf("pre_start.%d.image", i), "the hooks of a host process run on the host; make this a job that the service depends on")
		}
	}
	for _, hook := range slices.Concat(compose.PostStart, compose.PreStop) {
		if hook.User != "" || hook.Privileged {
			r.Refuse("", "the hooks of a host process run as you; remove their `user` and `privileged`")
		}
	}
	return r.Notices
}
