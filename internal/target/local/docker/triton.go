package docker

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/driver"
)

// TritonAPI is the version that Triton's Docker endpoint speaks. It sends no events, so a driver for it has no
// sink, and is asked about the containers that its caller has found.
const TritonAPI = "1.21"

func (d *Driver) onTriton() bool { return d.connection.Triton != nil }

// narrowToTriton keeps what Triton reads of a request, and says the rest in its terms.
func (r *request) narrowToTriton(c driver.Creation) {
	config, host, service := r.Config, r.HostConfig, c.Service
	r.Platform, r.attachments = nil, nil
	r.Config = &container.Config{
		Image: config.Image, Cmd: config.Cmd, Entrypoint: config.Entrypoint, WorkingDir: config.WorkingDir, User: config.User,
		Env:      slices.DeleteFunc(config.Env, func(entry string) bool { return !strings.Contains(entry, "=") }),
		Hostname: config.Hostname, Domainname: config.Domainname, Tty: config.Tty, OpenStdin: config.OpenStdin,
		AttachStdout: true, AttachStderr: true, ExposedPorts: config.ExposedPorts, Volumes: map[string]struct{}{},
	}
	r.HostConfig = &container.HostConfig{
		NetworkMode: network.NetworkBridge, PortBindings: host.PortBindings, DNS: host.DNS, DNSSearch: host.DNSSearch, ExtraHosts: host.ExtraHosts,
		LogConfig:     container.LogConfig{Type: host.LogConfig.Type, Config: merged(host.LogConfig.Config, nil)},
		RestartPolicy: host.RestartPolicy, Resources: container.Resources{Memory: host.Memory},
	}
	if host.RestartPolicy.IsUnlessStopped() { // Triton's `always` leaves a stopped machine alone
		r.HostConfig.RestartPolicy.Name = container.RestartPolicyAlways
	}
	// A binding opens a port to the internet, so none is made for tutti's own sake.
	for _, number := range r.meta.Internal {
		port, _ := network.PortFrom(uint16(number), network.TCP)
		delete(host.PortBindings, port)
	}
	for _, config := range service.Networks {
		if config.External {
			r.HostConfig.NetworkMode = container.NetworkMode(config.Name)
		}
	}
	for _, volume := range service.Compose.Volumes {
		switch {
		case volume.Type != types.VolumeTypeVolume:
		case volume.Source == "":
			r.Config.Volumes[volume.Target] = struct{}{}
		case volume.ReadOnly:
			r.HostConfig.Binds = append(r.HostConfig.Binds, service.Volumes[volume.Source].Name+":"+volume.Target+":ro")
		default:
			r.HostConfig.Binds = append(r.HostConfig.Binds, service.Volumes[volume.Source].Name+":"+volume.Target)
		}
	}
	r.linkDependencies(c)
	for _, name := range service.EndpointNames() {
		if service.Tutti.Endpoints[name].Protocol == stack.HTTP {
			r.meta.HTTP = append(r.meta.HTTP, name)
		}
	}
	r.Config.Labels = containerLabels(c, r.meta)
}

// labelEnclosed notes the volumes with no name that a machine gets from its file and its image.
func (d *Driver) labelEnclosed(ctx context.Context, r *request, c driver.Creation) error {
	paths, err := d.ImageVolumes(ctx, c.Service)
	r.meta.Enclosed = slices.Sorted(slices.Values(slices.AppendSeq(paths, maps.Keys(r.Config.Volumes))))
	r.Config.Labels = containerLabels(c, r.meta)
	return err
}

// linkDependencies gives a container the names of what it depends on, which on Triton no network does.
func (r *request) linkDependencies(c driver.Creation) {
	s := c.Service.Compose
	for _, name := range c.Service.Dependencies() {
		peers := slices.DeleteFunc(slices.Clone(c.Peers(name)), func(peer stack.Instance) bool {
			return peer.Broken || peer.Phase == stack.PhaseExited && !peer.Stopped && peer.ExitCode == 0
		})
		if len(peers) == 0 || s.DependsOn[name].Condition == types.ServiceConditionCompletedSuccessfully {
			continue
		}
		peer := peers[max(0, slices.IndexFunc(peers, func(peer stack.Instance) bool { return peer.Live() }))]
		r.meta.Linked, r.HostConfig.Links = append(r.meta.Linked, peer.ID), append(r.HostConfig.Links, peer.ID+":"+name)
		for _, link := range s.Links {
			if service, alias, _ := strings.Cut(link, ":"); service == name && alias != "" && alias != name {
				r.HostConfig.Links = append(r.HostConfig.Links, peer.ID+":"+alias)
			}
		}
	}
	for _, link := range s.ExternalLinks {
		name, alias, _ := strings.Cut(link, ":")
		r.HostConfig.Links = append(r.HostConfig.Links, name+":"+cmp.Or(alias, name))
	}
}

var blankedVariable = regexp.MustCompile(`^[^=]+_ENV_[^=]+=$`)

// blankLinkedVariables overrides the copies that a link makes of the other machine's variables, its passwords among them.
func (d *Driver) blankLinkedVariables(ctx context.Context, r *request) error {
	for _, link := range r.HostConfig.Links {
		peer, alias, _ := strings.Cut(link, ":")
		result, err := d.api().ContainerInspect(ctx, peer, client.ContainerInspectOptions{})
		if cerrdefs.IsNotFound(err) { // the creation says so
			continue
		} else if err != nil {
			return d.unreachable(ctx, err)
		}
		prefix := strings.Replace(strings.ToUpper(alias), "-", "_", 1) + "_ENV_" // Triton replaces only the first
		for _, entry := range stack.Value(result.Container.Config).Env {
			name, value, _ := strings.Cut(entry, "=")
			isSet := slices.ContainsFunc(r.Config.Env, func(own string) bool { return strings.HasPrefix(own, prefix+name+"=") })
			if value != "" && name != "HOME" && name != "PATH" && !isSet {
				r.Config.Env = append(r.Config.Env, prefix+name+"=")
			}
		}
	}
	return nil
}

// selfContained makes a command set its own variables and folder, which Triton's API has no fields for.
func selfContained(command target.Command) (target.Command, error) {
	if command.Privileged {
		return command, stack.Invalidf("Triton runs no privileged command; leave that out")
	}
	if command.WorkingDir != "" {
		command.Args = slices.Concat([]string{"sh", "-c", `cd -- "$0" && exec "$@"`, command.WorkingDir}, command.Args)
	}
	if len(command.Env) > 0 {
		command.Args = slices.Concat([]string{"env", "--"}, command.Env, command.Args)
	}
	command.Env, command.WorkingDir = nil, ""
	return command, nil
}

// Tagged is what a machine's name and labels say of it.
type Tagged struct {
	// Project is empty for a machine that is no instance of a service.
	Project string
	stack.Instance
	// Endpoints holds their ports, with that of a `ready` check. Unpublished lists the ports that no binding opens.
	Endpoints   map[string]int
	Unpublished []int
	HTTP        []string
	// Enclosed holds the paths of the volumes that are part of it, if tutti has made it.
	Enclosed []string
}

// ReadTags needs no engine.
func ReadTags(name string, labels map[string]string) Tagged {
	// An image that Compose has built hands its project, service and version down to whatever runs it.
	inherited := labels[labelVersion] != "" && labels[labelOneOff]+labels[labelNumber]+labels[labelConfigHash] == ""
	if inherited || labels[labelService] == "" {
		return Tagged{}
	}
	instance, m := labelled(name, labels)
	instance.ImageID, instance.Linked = labels[labelImage], m.Linked
	return Tagged{labels[labelProject], instance, m.Endpoints, m.Internal, m.HTTP, m.Enclosed}
}

// Inspection is what Triton's Docker endpoint knows of a machine.
type Inspection struct {
	stack.Instance
	Restart stack.RestartPolicy
	// DataVolumes are the paths of the volumes that are part of the machine.
	DataVolumes []string
}

// Inspect returns nil for a container that the endpoint does not know. Logs, Compare and Describe need it first.
func (d *Driver) Inspect(ctx context.Context, id string) (*Inspection, error) {
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	result, err := d.api().ContainerInspect(bounded, id, client.ContainerInspectOptions{})
	c := &result.Container
	if cerrdefs.IsNotFound(err) || err == nil && (c.Config == nil || c.HostConfig == nil || c.State == nil) {
		return nil, nil
	} else if err != nil {
		return nil, d.unreachable(ctx, err)
	}
	policy := c.HostConfig.RestartPolicy
	inspection := &Inspection{instanceOf(c, mountsOf(c, mountFacts{imagePaths: volumePaths(c.Config.Volumes), named: d.namedVolumes(c)})), stack.RestartPolicy{Mode: string(policy.Name), Limit: policy.MaximumRetryCount}, slices.Sorted(maps.Keys(c.Config.Volumes))}
	inspection.ID, inspection.DataVolumes = id, slices.DeleteFunc(inspection.DataVolumes, func(path string) bool {
		return slices.ContainsFunc(inspection.Mounts, func(m stack.Mount) bool { return m.Target == path && !m.Anonymous })
	})
	if inspection.ExitCode < 0 { // a zone's way to say which signal ended it
		inspection.ExitCode = 128 - inspection.ExitCode
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.entry(id).inspected = c
	return inspection, nil
}

// Forget drops what is known of a container that is gone.
func (d *Driver) Forget(id string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.entries, id)
}

// ImageVolumes lists the paths at which a service's image, if the engine has it, asks for a volume that the file
// does not give. What the file puts on a tmpfs is not meant to last.
func (d *Driver) ImageVolumes(ctx context.Context, service *stack.Service) ([]string, error) {
	config, err := d.imageDefaults(ctx, cmp.Or(service.ImageID, service.Image))
	for _, volume := range service.Compose.Volumes {
		delete(config.Volumes, volume.Target)
	}
	for _, entry := range service.Compose.Tmpfs {
		path, _, _ := strings.Cut(entry, ":")
		delete(config.Volumes, path)
	}
	return slices.Sorted(maps.Keys(config.Volumes)), err
}

// compareOnTriton goes by the few settings that Triton reports as they were asked for.
func compareOnTriton(actual *container.InspectResponse, r *request, image container.Config, service *stack.Service) []stack.Change {
	describe := func(config container.Config, host *container.HostConfig, imageID string) map[string]string {
		config.Env = slices.DeleteFunc(slices.Clone(config.Env), blankedVariable.MatchString)
		fields := describeConfig(container.Config{Cmd: config.Cmd, Entrypoint: config.Entrypoint, User: config.User, WorkingDir: config.WorkingDir, Env: config.Env, Tty: config.Tty})
		var ports []string
		for port := range host.PortBindings {
			ports = append(ports, port.String())
		}
		slices.Sort(ports)
		fields["ports"], fields["image.id"], fields["restart"] = strings.Join(ports, ", "), stack.ShortID(imageID), strings.TrimPrefix(settingsOf(host)["restart"], "no")
		return fields
	}
	have, want := describe(*actual.Config, actual.HostConfig, actual.Image), describe(withDefaults(*r.Config, image, actual), r.HostConfig, service.ImageID)
	if len(r.meta.Endpoints) > 0 || r.meta.Checks.Ready != nil {
		want["x-tutti"] = "(set)"
	}
	return stack.DiffFields(have, want)
}
