package docker

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/containerd/platforms"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
)

// request is what the engine is asked to make one container from. translate fills it in as Compose would.
type request struct {
	client.ContainerCreateOptions
	// attachments are the container's networks, the primary one first.
	attachments []attachment
	meta        meta
}

// naming says what a container is called, and whether it answers to its service's names too.
type naming struct {
	name    string
	aliases bool
}

func translate(c driver.Creation, n naming, proxies map[string]*string) (*request, error) {
	if c.Project.Confined {
		proxies = nil
	}
	s := c.Service.Compose
	r := &request{meta: meta{Name: n.name, Checks: c.Service.Checks()}}
	r.Name, r.meta.Checks.Healthcheck = n.name, nil
	r.Config = &container.Config{
		Image: c.Service.Image, Cmd: s.Command, Entrypoint: s.Entrypoint, WorkingDir: s.WorkingDir, User: s.User,
		Env: environment(c.Service, proxies), Hostname: s.Hostname, Domainname: s.DomainName,
		Tty: s.Tty, OpenStdin: s.StdinOpen, AttachStdout: true, AttachStderr: true,
		StopSignal: s.StopSignal, Healthcheck: healthcheck(s.HealthCheck), NetworkDisabled: s.NetworkMode == "disabled",
	}
	if s.StopGracePeriod != nil {
		r.Config.StopTimeout = new(int(time.Duration(*s.StopGracePeriod).Seconds()))
	}
	restart, logging := c.Service.RestartPolicy(), stack.Value(s.Logging)
	r.HostConfig = &container.HostConfig{
		Annotations: s.Annotations, CapAdd: s.CapAdd, CapDrop: s.CapDrop, CgroupnsMode: container.CgroupnsMode(s.Cgroup),
		DNSOptions: s.DNSOpts, DNSSearch: s.DNSSearch, ExtraHosts: s.ExtraHosts.AsList(":"), GroupAdd: s.GroupAdd,
		Init: s.Init, Isolation: container.Isolation(s.Isolation), OomScoreAdj: int(s.OomScoreAdj),
		Privileged: s.Privileged, ReadonlyRootfs: s.ReadOnly, Runtime: s.Runtime, ShmSize: int64(s.ShmSize),
		StorageOpt: s.StorageOpt, Sysctls: s.Sysctls, Umask: s.Umask, VolumeDriver: s.VolumeDriver,
		UsernsMode: container.UsernsMode(s.UserNSMode), UTSMode: container.UTSMode(s.Uts),
		LogConfig:     container.LogConfig{Type: logging.Driver, Config: logging.Options},
		RestartPolicy: container.RestartPolicy{Name: container.RestartPolicyMode(restart.Mode), MaximumRetryCount: restart.Limit},
		Resources:     resources(s),
	}
	slices.Sort(r.HostConfig.ExtraHosts)
	for _, option := range s.SecurityOpt {
		if option == "systempaths=unconfined" {
			r.HostConfig.MaskedPaths, r.HostConfig.ReadonlyPaths = []string{}, []string{}
		} else {
			r.HostConfig.SecurityOpt = append(r.HostConfig.SecurityOpt, option)
		}
	}
	for _, server := range s.DNS {
		address, err := netip.ParseAddr(server)
		if err != nil {
			return nil, &fieldError{"dns", err}
		}
		r.HostConfig.DNS = append(r.HostConfig.DNS, address)
	}
	if s.Platform != "" {
		platform, err := platforms.Parse(s.Platform)
		if err != nil {
			return nil, &fieldError{"platform", err}
		}
		r.Platform = &platform
	}
	r.addMounts(c)
	if err := cmp.Or(r.addShared(c), r.addPorts(c.Service), r.addNetworks(c, n)); err != nil {
		return nil, err
	}
	for _, file := range c.Service.Files {
		if file.Secret {
			r.meta.Secrets = append(r.meta.Secrets, stack.CleanTarget(file.Target))
		}
	}
	if c.Service.Compose.UseAPISocket {
		r.meta.Secrets = append(r.meta.Secrets, credentialsFile)
	}
	r.Config.Labels = containerLabels(c, r.meta)
	return r, nil
}

// fieldError is a value in the file that the engine's API cannot take.
type fieldError struct {
	field string
	err   error
}

func (e *fieldError) Error() string { return e.field + ": " + e.err.Error() }

func environment(service *stack.Service, proxies map[string]*string) []string {
	variables := types.MappingWithEquals{}.OverrideBy(proxies)
	if service.Compose.UseAPISocket {
		variables["DOCKER_CONFIG"] = new(credentialsDir)
	}
	maps.Copy(variables, service.Variables())
	for _, endpoint := range service.Tutti.Endpoints {
		if endpoint.PortEnv != "" {
			variables[endpoint.PortEnv] = new(strconv.Itoa(endpoint.ContainerPort()))
		}
	}
	var env []string
	for _, key := range slices.Sorted(maps.Keys(variables)) {
		if value := variables[key]; value != nil {
			key += "=" + *value
		}
		env = append(env, key) // a bare name unsets the image's variable
	}
	return env
}

func healthcheck(check *types.HealthCheckConfig) *container.HealthConfig {
	if check == nil {
		return nil
	}
	config := &container.HealthConfig{
		Test: check.Test, Retries: int(stack.Value(check.Retries)),
		Interval: time.Duration(stack.Value(check.Interval)), Timeout: time.Duration(stack.Value(check.Timeout)),
		StartPeriod: time.Duration(stack.Value(check.StartPeriod)), StartInterval: time.Duration(stack.Value(check.StartInterval)),
	}
	if check.Disable {
		config.Test = []string{"NONE"}
	}
	return config
}

// takenFrom names what a service takes from another's container.
func takenFrom(service types.ServiceConfig, host string) string {
	switch types.ServicePrefix + host {
	case service.NetworkMode:
		return "network namespace"
	case service.Ipc:
		return "IPC namespace"
	case service.Pid:
		return "PID namespace"
	}
	return "volume"
}

// addShared turns references to other services' namespaces and volumes into their containers' ids.
func (r *request) addShared(c driver.Creation) error {
	ids := map[string]string{}
	for _, host := range c.Service.Hosts() {
		peers := c.Peers(host)
		if len(peers) == 0 {
			return fmt.Errorf("cannot share %s with service %s: container missing", takenFrom(c.Service.Compose, host), host)
		}
		ids[host], r.meta.Hosts = peers[0].ID, append(r.meta.Hosts, peers[0].ID)
	}
	mode := func(value string) string {
		if host, ok := strings.CutPrefix(value, types.ServicePrefix); ok {
			return types.ContainerPrefix + ids[host]
		}
		return value
	}
	s := c.Service.Compose
	r.HostConfig.NetworkMode = container.NetworkMode(mode(s.NetworkMode))
	r.HostConfig.IpcMode, r.HostConfig.PidMode = container.IpcMode(mode(s.Ipc)), container.PidMode(mode(s.Pid))
	for _, from := range s.VolumesFrom {
		source, direct := strings.CutPrefix(from, types.ContainerPrefix)
		if host, _, _ := strings.Cut(from, ":"); !direct {
			source = ids[host] + from[len(host):]
		}
		r.HostConfig.VolumesFrom = append(r.HostConfig.VolumesFrom, source)
	}
	return nil
}
