package docker

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"tutti/internal/stack"
)

// Describe works a service's definition out from one of its containers, leaving out what the image supplies.
// services maps the ids of the project's containers to their services.
func (d *Driver) Describe(ctx context.Context, project stack.Project, instance stack.Instance, services map[string]string) (*stack.Service, error) {
	_, actual := d.known(instance.ID)
	if actual == nil {
		return nil, errors.New(instance.Name + " is gone")
	}
	image, err := d.imageDefaults(ctx, actual.Image)
	if err != nil {
		return nil, err
	}
	nothing := &request{ContainerCreateOptions: client.ContainerCreateOptions{HostConfig: &container.HostConfig{}}}
	if instance, actual, err = d.asRequested(instance, actual, image, nothing); err != nil {
		return nil, err
	}
	service := &stack.Service{Name: instance.Service, Image: instance.Image, ImageID: instance.ImageID}
	c := &service.Compose
	c.Name, c.Image = instance.Service, instance.Image
	if suffix := strconv.Itoa(instance.Index); instance.Name != project.Join(c.Name, suffix) && instance.Name != project.Name+"_"+c.Name+"_"+suffix {
		c.ContainerName = instance.Name
	}
	c.DependsOn = maps.Clone(instance.Origin.DependsOn)
	recoverConfig(c, actual, image)
	recoverHost(c, actual.HostConfig, services)
	// Podman reports a port that it picked as if it had been asked for, which several replicas cannot have done.
	for id, name := range services {
		for i := range c.Ports {
			prefer(&c.Ports[i].Published, "", d.onPodman() && name == c.Name && id != instance.ID)
		}
	}
	return service, cmp.Or(d.recoverMounts(ctx, service, instance, actual), d.recoverNetworks(ctx, service, actual))
}

// unless returns a value, or the zero value if it is only the default.
func unless[T any](value, byDefault T) (zero T) {
	if reflect.DeepEqual(value, byDefault) {
		return zero
	}
	return value
}

func pointerUnlessZero[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

func recoverConfig(c *types.ServiceConfig, actual *container.InspectResponse, image container.Config) {
	config := actual.Config
	if c.Entrypoint, c.Command = unless(config.Entrypoint, image.Entrypoint), config.Cmd; c.Entrypoint == nil {
		c.Command = unless(config.Cmd, image.Cmd)
	}
	c.User, c.WorkingDir, c.StopSignal = unless(config.User, image.User), unless(config.WorkingDir, image.WorkingDir), unless(config.StopSignal, image.StopSignal)
	c.DomainName, c.Tty, c.StdinOpen = config.Domainname, config.Tty, config.OpenStdin
	if !hasDefaultHostname(actual) {
		c.Hostname = config.Hostname
	}
	if config.StopTimeout != nil {
		c.StopGracePeriod = new(types.Duration(time.Duration(*config.StopTimeout) * time.Second))
	}
	c.Environment = types.NewMappingWithEquals(slices.DeleteFunc(slices.Clone(config.Env), func(entry string) bool { return slices.Contains(image.Env, entry) }))
	for key, value := range config.Labels {
		if inherited, ok := image.Labels[key]; !isToolLabel(key) && (!ok || inherited != value) {
			c.Labels = c.Labels.Add(key, value)
		}
	}
	if check := unless(config.Healthcheck, image.Healthcheck); check != nil {
		c.HealthCheck = &types.HealthCheckConfig{
			Test: check.Test, Retries: pointerUnlessZero(uint64(check.Retries)),
			Interval: pointerUnlessZero(types.Duration(check.Interval)), Timeout: pointerUnlessZero(types.Duration(check.Timeout)),
			StartPeriod: pointerUnlessZero(types.Duration(check.StartPeriod)), StartInterval: pointerUnlessZero(types.Duration(check.StartInterval)),
		}
	}
	for port := range config.ExposedPorts {
		_, inherited := image.ExposedPorts[port]
		bindings := actual.HostConfig.PortBindings[port]
		if !inherited && len(bindings) == 0 {
			c.Expose = append(c.Expose, strings.TrimSuffix(port.String(), "/tcp"))
		}
		for _, binding := range bindings {
			c.Ports = append(c.Ports, types.ServicePortConfig{
				Mode: "ingress", Target: uint32(port.Num()), Protocol: string(port.Proto()), Published: binding.HostPort, HostIP: describeValue(reflect.ValueOf(binding.HostIP)),
			})
		}
	}
	slices.Sort(c.Expose)
	slices.SortStableFunc(c.Ports, func(a, b types.ServicePortConfig) int {
		return cmp.Or(cmp.Compare(a.Target, b.Target), cmp.Compare(a.Protocol, b.Protocol))
	})
}

func recoverHost(c *types.ServiceConfig, host *container.HostConfig, services map[string]string) {
	shared := func(mode string) string {
		if service := services[strings.TrimPrefix(mode, types.ContainerPrefix)]; service != "" {
			return types.ServicePrefix + service
		}
		return mode
	}
	if mode := host.NetworkMode; !mode.IsUserDefined() {
		c.NetworkMode = shared(string(mode))
	}
	if !host.IpcMode.IsPrivate() {
		c.Ipc = shared(string(host.IpcMode))
	}
	for _, from := range host.VolumesFrom {
		id, _, _ := strings.Cut(from, ":")
		c.VolumesFrom = append(c.VolumesFrom, cmp.Or(services[id], types.ContainerPrefix+id)+from[len(id):])
	}
	c.Pid, c.Uts, c.UserNSMode = shared(string(host.PidMode)), string(host.UTSMode), string(host.UsernsMode)
	c.Restart, c.Init, c.Privileged, c.ReadOnly = settingsOf(host)["restart"], host.Init, host.Privileged, host.ReadonlyRootfs
	c.CapAdd, c.CapDrop, c.SecurityOpt, c.GroupAdd = capabilities(host.CapAdd), capabilities(host.CapDrop), host.SecurityOpt, host.GroupAdd
	c.DNSOpts, c.DNSSearch, c.Sysctls, c.Runtime = host.DNSOptions, host.DNSSearch, host.Sysctls, unless(host.Runtime, "runc")
	c.MemLimit, c.MemReservation, c.ShmSize = types.UnitBytes(host.Memory), types.UnitBytes(host.MemoryReservation), types.UnitBytes(unless(host.ShmSize, defaultShmSize))
	c.CPUS, c.CPUShares, c.CPUSet, c.PidsLimit = float32(host.NanoCPUs)/1e9, host.CPUShares, host.CpusetCpus, stack.Value(host.PidsLimit)
	c.ExtraHosts, _ = types.NewHostsList(host.ExtraHosts) // what does not parse is reported as a difference
	for _, server := range host.DNS {
		c.DNS = append(c.DNS, server.String())
	}
	for _, path := range slices.Sorted(maps.Keys(host.Tmpfs)) {
		c.Tmpfs = append(c.Tmpfs, strings.TrimSuffix(path+":"+host.Tmpfs[path], ":"))
	}
	for _, device := range host.Devices {
		c.Devices = append(c.Devices, types.DeviceMapping{Source: device.PathOnHost, Target: device.PathInContainer, Permissions: device.CgroupPermissions})
	}
	c.Ulimits = map[string]*types.UlimitsConfig{}
	for _, limit := range host.Ulimits {
		c.Ulimits[limit.Name] = &types.UlimitsConfig{Soft: int(limit.Soft), Hard: int(limit.Hard)}
	}
	if host.LogConfig.Type != "json-file" || len(host.LogConfig.Config) > 0 {
		c.Logging = &types.LoggingConfig{Driver: host.LogConfig.Type, Options: host.LogConfig.Config}
	}
}

func (d *Driver) recoverMounts(ctx context.Context, service *stack.Service, instance stack.Instance, actual *container.InspectResponse) error {
	service.Volumes = map[string]types.VolumeConfig{}
	for _, m := range instance.Mounts {
		own := slices.ContainsFunc(actual.HostConfig.Mounts, func(own mount.Mount) bool { return own.Target == m.Target }) ||
			slices.ContainsFunc(actual.HostConfig.Binds, func(bind string) bool { return strings.Contains(bind+":", ":"+m.Target+":") })
		volume := types.ServiceVolumeConfig{Type: types.VolumeTypeVolume, Target: m.Target, ReadOnly: m.ReadOnly}
		switch {
		case !own || m.Anonymous && m.FromImage:
			continue
		case m.Anonymous:
		case m.Volume:
			found, err := d.api().VolumeInspect(ctx, m.Source, client.VolumeInspectOptions{})
			if err != nil {
				return plain(err)
			}
			config := types.VolumeConfig{Name: m.Source, External: found.Volume.Labels[labelProject] != d.project}
			if volume.Source = m.Source; !config.External {
				volume.Source = cmp.Or(found.Volume.Labels[labelVolume], m.Source)
				config.Driver, config.DriverOpts = unless(found.Volume.Driver, "local"), found.Volume.Options
			}
			service.Volumes[volume.Source] = config
		case m.Source == "":
			volume.Type = types.VolumeTypeTmpfs
		default:
			volume.Type, volume.Source = types.VolumeTypeBind, m.Source
		}
		for _, asked := range actual.HostConfig.Mounts {
			if asked.Target == m.Target {
				recoverMountOptions(&volume, asked)
			}
		}
		service.Compose.Volumes = append(service.Compose.Volumes, volume)
	}
	if mounted := mountedByCompose(actual.Mounts, actual.Config.Labels); len(mounted) > 0 {
		service.MountedImages = mounted
	}
	return nil
}

func recoverMountOptions(volume *types.ServiceVolumeConfig, m mount.Mount) {
	if options := m.VolumeOptions; options != nil {
		volume.Volume = &types.ServiceVolumeVolume{NoCopy: options.NoCopy, Subpath: options.Subpath}
	}
	if options := m.TmpfsOptions; options != nil {
		volume.Tmpfs = &types.ServiceVolumeTmpfs{Size: types.UnitBytes(options.SizeBytes), Mode: uint32(options.Mode)}
	}
	if m.Type == mount.TypeImage {
		volume.Type, volume.Source, volume.ReadOnly = types.VolumeTypeImage, m.Source, m.ReadOnly
	}
	if options := m.ImageOptions; options != nil {
		volume.Image = &types.ServiceVolumeImage{SubPath: options.Subpath}
	}
	if m.Type == mount.TypeBind {
		options := stack.Value(m.BindOptions)
		volume.Bind = &types.ServiceVolumeBind{Propagation: string(options.Propagation), CreateHostPath: types.OptOut(options.CreateMountpoint)}
	}
}

func (d *Driver) recoverNetworks(ctx context.Context, service *stack.Service, actual *container.InspectResponse) error {
	if service.Compose.NetworkMode != "" {
		return nil
	}
	service.Networks, service.Compose.Networks = map[string]types.NetworkConfig{}, map[string]*types.ServiceNetworkConfig{}
	for name, settings := range stack.Value(actual.NetworkSettings).Networks {
		found, err := d.api().NetworkInspect(ctx, name, client.NetworkInspectOptions{})
		if err != nil {
			return plain(err)
		}
		key, config := name, types.NetworkConfig{Name: name, External: found.Network.Labels[labelProject] != d.project}
		ipam := stack.Value(settings.IPAMConfig)
		if !config.External {
			key, config.Driver, config.Internal = cmp.Or(found.Network.Labels[labelNetwork], name), unless(found.Network.Driver, "bridge"), found.Network.Internal
		}
		attachment := types.ServiceNetworkConfig{
			Ipv4Address: describeValue(reflect.ValueOf(ipam.IPv4Address)), Ipv6Address: describeValue(reflect.ValueOf(ipam.IPv6Address)),
			Aliases: slices.DeleteFunc(chosenAliases(settings.Aliases, actual), func(alias string) bool { return alias == service.Name }),
		}
		// A fixed address needs the subnet that it lies in.
		for _, pool := range found.Network.IPAM.Config {
			if !bool(config.External) && attachment.Ipv4Address+attachment.Ipv6Address != "" {
				config.Ipam.Config = append(config.Ipam.Config, &types.IPAMPool{Subnet: pool.Subnet.String()})
			}
		}
		if service.Networks[key], service.Compose.Networks[key] = config, nil; len(attachment.Aliases) > 0 || attachment.Ipv4Address+attachment.Ipv6Address != "" {
			service.Compose.Networks[key] = &attachment
		}
	}
	return nil
}
