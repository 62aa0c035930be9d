package docker

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/distribution/reference"
	"github.com/moby/moby/client/pkg/versions"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
)

// passedOver maps the service keys that no single engine takes to what the user should know.
var passedOver = map[string]string{
	"credential_spec": "has no effect: it is for Windows containers, and Compose passes it over too",
	"log_driver":      "has no effect; write logging.driver",
	"log_opt":         "has no effect; write logging.options",
	"net":             "has no effect; write network_mode",
	"dockerfile":      "has no effect; write build.dockerfile",
}

// Review names what this engine will not honour of a service.
func (d *Driver) Review(project stack.Project, service *stack.Service) []stack.Notice {
	r := review{driver.Review{Service: service}, d.api().ClientVersion()}
	r.CheckSwarmOnly()
	r.check(project)
	r.checkImageName()
	// The engine also knows real-time signals, and Linux's own where this machine is another system.
	if name := service.Compose.StopSignal; name != "" && runtime.GOOS == "linux" && !strings.Contains(strings.ToUpper(name), "RTM") {
		if _, err := proc.ParseSignal(name); err != nil {
			r.Refuse("stop_signal", err.Error())
		}
	}
	switch ready := service.Tutti.Ready; {
	case len(service.Tutti.Endpoints) == 0 && (ready == nil || ready.Log != ""):
	case !d.Local():
		r.Refuse("x-tutti", fmt.Sprintf("endpoints, ready.http and ready.tcp need an engine on this machine, and %s is not; use `ports` and a `healthcheck`", d.connection.Host))
	case d.inOwnNetwork(d.lifetime):
		r.Refuse("x-tutti", "endpoints, ready.http and ready.tcp cannot reach a container from the one that tutti runs in; "+ShareNetworkHint+", or use `ports` and a `healthcheck`")
	}
	if d.onPodman() {
		r.checkForPodman()
	}
	return r.Notices
}

// Malformed is the part of Review that holds for any engine: the values that no request can carry.
func Malformed(project stack.Project, service *stack.Service) []stack.Notice {
	r := review{Review: driver.Review{Service: service}}
	r.checkImageName()
	r.checkTranslation(project)
	return r.Notices
}

type review struct {
	driver.Review
	// api is the version that the engine speaks.
	api string
}

// needs reports a field that is used and that an older engine would drop without a word.
func (r *review) needs(used bool, field, api string, report func(field, message string)) {
	if used && versions.LessThan(r.api, api) {
		report(field, fmt.Sprintf("needs Docker's API %s, and this engine speaks %s; upgrade Docker, or remove it", api, r.api))
	}
}

func (r *review) check(project stack.Project) {
	service, s := r.Service, r.Service.Compose
	for _, key := range stack.SetFields(s) {
		if message, ok := passedOver[key]; ok {
			r.Warn(key, message)
		}
	}
	r.needs(len(s.Annotations) > 0, "annotations", "1.43", r.Warn)
	r.needs(stack.Value(s.HealthCheck).StartInterval != nil, "healthcheck.start_interval", "1.44", r.Warn)
	if check := stack.Value(s.HealthCheck); check.StartInterval != nil && check.StartPeriod == nil {
		r.Warn("healthcheck.start_interval", "counts only during a start_period, which the file does not set")
	}
	for _, file := range r.Service.Files {
		if staysUnreadable(r.Service, file) {
			r.Warn("user", "cannot read "+file.Target+", which has to be mounted here, and so keeps its owner and mode; change those of "+file.Source())
		}
	}
	r.needs(s.MacAddress != "", "mac_address", "1.44", r.Warn)
	if s.MacAddress != "" && s.NetworkMode != "" && s.NetworkMode != "bridge" {
		r.Warn("mac_address", "has no effect with network_mode "+s.NetworkMode)
	}
	r.needs(s.Umask != nil, "umask", "1.56", r.Refuse)
	for _, key := range slices.Sorted(maps.Keys(s.Networks)) {
		attachment, field := stack.Value(s.Networks[key]), "networks."+key
		r.needs(attachment.MacAddress != "", field+".mac_address", "1.44", r.Warn)
		r.needs(attachment.GatewayPriority != 0, field+".gw_priority", "1.48", r.Warn)
		r.needs(attachment.InterfaceName != "", field+".interface_name", "1.49", r.Refuse)
		_, sysctls := attachment.DriverOpts["com.docker.network.endpoint.sysctls"]
		r.needs(sysctls, field+".driver_opts", "1.46", r.Refuse)
		ipv4 := service.Networks[key].EnableIPv4
		r.needs(ipv4 != nil && !*ipv4, field+".enable_ipv4", "1.48", r.Refuse)
		if _, err := networkOptions(service.Networks[key]); err != nil {
			r.Refuse(field, "the network's ipam: "+err.Error())
		}
	}
	for i, secret := range stack.Value(s.Build).Secrets {
		if secret.UID != "" || secret.GID != "" || secret.Mode != nil {
			r.Warn(fmt.Sprintf("build.secrets.%d", i), "uid, gid and mode have no effect; set them on the Dockerfile's RUN --mount")
		}
	}
	for i, volume := range s.Volumes {
		r.checkMount(fmt.Sprintf("volumes.%d", i), volume)
	}
	if s.ReadOnly && (s.UseAPISocket || slices.ContainsFunc(service.Files, func(f stack.File) bool { return f.Path == "" })) {
		r.Refuse("read_only", "a config or secret cannot be copied into a read-only container; give it a `file`")
	}
	if len(service.Tutti.Endpoints) > 0 && (s.NetworkMode == "none" || strings.Contains(s.NetworkMode, ":")) {
		r.Refuse("x-tutti.endpoints", "with network_mode "+s.NetworkMode+" it has no port of its own; declare the endpoint on the service that owns the network")
	}

	r.checkTranslation(project)
	for i, hook := range s.PreStart {
		r.checkHook(project, fmt.Sprintf("pre_start.%d.", i), hook)
	}
}

// checkForPodman names what Podman's Docker API refuses, or drops without a word.
func (r *review) checkForPodman() {
	s := r.Service.Compose
	for field, links := range map[string][]string{"links": s.Links, "external_links": s.ExternalLinks} {
		if len(links) > 0 {
			r.Refuse(field, "Podman has no links; call the service by its name, or give it `aliases` on the network")
		}
	}
	for i, port := range s.Ports {
		if strings.Contains(port.Published, "-") {
			r.Refuse(fmt.Sprintf("ports.%d", i), "Podman cannot pick a port from a range; name one port, or none to get any")
		}
	}
	for i, volume := range s.Volumes {
		if stack.Value(volume.Volume).NoCopy {
			r.Warn(fmt.Sprintf("volumes.%d.volume.nocopy", i), "has no effect on Podman")
		}
	}
	if s.DomainName != "" {
		r.Warn("domainname", "has no effect on Podman")
	}
	if stack.Value(s.HealthCheck).StartInterval != nil && !versions.LessThan(r.api, "1.44") {
		r.Warn("healthcheck.start_interval", "has no effect on Podman")
	}
}

func (r *review) checkImageName() {
	service := r.Service
	if _, err := reference.ParseAnyReference(service.Image); err != nil && service.Compose.Image != "" {
		r.Refuse("image", fmt.Sprintf("%q is no image name (%v); write it as NAME or NAME:TAG, in lower case", service.Image, err))
	}
}

func (r *review) checkTranslation(project stack.Project) {
	peers := func(name string) []stack.Instance { return []stack.Instance{{ID: name, Name: name}} }
	_, err := translate(driver.Creation{Project: project, Service: r.Service, Index: 1, Peers: peers}, naming{}, nil)
	if bad, ok := errors.AsType[*fieldError](err); ok {
		r.Refuse(bad.field, bad.err.Error())
	}
}

// checkHook reports what a pre_start hook adds to its service's errors, which it inherits with the fields.
func (r *review) checkHook(project stack.Project, prefix string, hook types.PreStartHook) {
	own, s := review{driver.Review{Service: hookService(r.Service, "id", hook)}, r.api}, r.Service.Compose
	own.check(project)
	if !within(hook.Configs, s.Configs) {
		own.Refuse("configs", "a hook gets only its service's configs; list them on the service")
	}
	if !within(hook.Secrets, s.Secrets) {
		own.Refuse("secrets", "a hook gets only its service's secrets; list them on the service")
	}
	if len(hook.Models) > 0 {
		own.Refuse("models", "models are not supported; give the hook its model's address in `environment`")
	}
	if hook.PullPolicy != s.PullPolicy || hook.PullRefreshAfter != s.PullRefreshAfter {
		own.Warn("pull_policy", "has no effect: a hook's image follows its service's pull_policy")
	}
	for _, notice := range own.Notices {
		if !slices.Contains(r.Notices, notice) {
			notice.Field = prefix + notice.Field
			r.Notices = append(r.Notices, notice)
		}
	}
}

func within[T any](part, whole []T) bool {
	return !slices.ContainsFunc(part, func(a T) bool {
		return !slices.ContainsFunc(whole, func(b T) bool { return reflect.DeepEqual(a, b) })
	})
}

func (r *review) checkMount(field string, volume types.ServiceVolumeConfig) {
	bind := stack.Value(volume.Bind)
	r.needs(volume.Type == types.VolumeTypeImage, field, "1.48", r.Refuse)
	r.needs(stack.Value(volume.Volume).Subpath != "", field+".volume.subpath", "1.45", r.Refuse)
	r.needs(bind.Recursive == "readonly", field+".bind.recursive", "1.44", r.Refuse)
	if bind.SELinux != "" && !fitsBind(volume) {
		r.Warn(field+".bind.selinux", "has no effect beside propagation, recursive or create_host_path: false")
	}
	if volume.Consistency != "" && volume.Consistency != "consistent" && fitsBind(volume) {
		r.Warn(field+".consistency", "has no effect: engines no longer use it, and Compose passes it over too")
	}
	for kind, set := range map[string]bool{"bind": volume.Bind != nil, "volume": volume.Volume != nil, "tmpfs": volume.Tmpfs != nil, "image": volume.Image != nil} {
		if set && kind != volume.Type && !fitsBind(volume) {
			r.Warn(field+"."+kind, "has no effect on a mount of type "+volume.Type)
		}
	}
}
