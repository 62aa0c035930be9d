package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"tutti/internal/host/background"
	"tutti/internal/host/proc"
	"tutti/internal/parallel"
	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
)

// labelRelay marks a relay, which is no instance of the service whose name it carries.
const labelRelay = "tutti.relay"

// labelBridge marks a relay of the kind Bridge.
const labelBridge = "tutti.bridge"

// relayImage holds no file: the program is mounted.
const relayImage = "tutti-relay:empty"

// Relay describes the container that answers to a service's name and passes callers on to the gateway.
type Relay struct {
	Project stack.Project
	Service *stack.Service
	// ProgramDir holds what Command needs, and SocketDir the gateway's sockets, named ENDPOINT.sock.
	ProgramDir, SocketDir string
	// Command starts tutti from RelayProgramDir.
	Command []string
	Kind    RelayKind
}

// RelayKind says what a relay stands for. It ends the container's name.
type RelayKind string

const (
	// ServiceRelay stands for a start-first service's containers.
	ServiceRelay RelayKind = "relay"
	// Bridge stands for something outside the stack's containers.
	Bridge RelayKind = "bridge"
	// AnyRelay selects both.
	AnyRelay RelayKind = "any"
)

// Where a relay finds its program and the sockets.
const (
	RelayProgramDir = "/tutti"
	relaySocketDir  = "/sockets"
)

// relayDigest changes when a service needs another relay.
func relayDigest(service *stack.Service) string {
	shape := stack.Service{Networks: service.Networks}
	shape.Compose.Networks, shape.Compose.Command = relayNetworks(service), forwards(service)
	return stack.DigestOf(shape)
}

func relayNetworks(service *stack.Service) map[string]*types.ServiceNetworkConfig {
	networks := map[string]*types.ServiceNetworkConfig{}
	for key, attachment := range service.Compose.Networks {
		config := stack.Value(attachment)
		networks[key] = &types.ServiceNetworkConfig{Aliases: config.Aliases, UseServiceNameAlias: config.UseServiceNameAlias}
	}
	return networks
}

func forwards(service *stack.Service) []string {
	var all []string
	seen := map[int]bool{}
	for _, name := range service.EndpointNames() {
		if port := service.Tutti.Endpoints[name].ContainerPort(); !seen[port] {
			seen[port], all = true, append(all, fmt.Sprintf("%d=%s/%s.sock", port, relaySocketDir, name))
		}
	}
	return all
}

// relays lists those of a kind, for one service or, given "", for all.
func (d *Driver) relays(ctx context.Context, kind RelayKind, service string) ([]container.Summary, error) {
	listed, err := d.api().containers(ctx, d.ownFilter().Add("label", labelRelay))
	return slices.DeleteFunc(listed, func(c container.Summary) bool {
		return kind != AnyRelay && (kind == Bridge) != (c.Labels[labelBridge] != "") || service != "" && c.Labels[labelService] != service
	}), plain(err)
}

// RunningRelays holds the services whose relay runs, of either kind.
func (d *Driver) RunningRelays(ctx context.Context) (map[string]bool, error) {
	relays, err := d.relays(ctx, AnyRelay, "")
	services := map[string]bool{}
	for _, relay := range relays {
		if relay.State == container.StateRunning {
			services[relay.Labels[labelService]] = true
		}
	}
	return services, err
}

// Unrelayed holds the services whose relay of some kind does not run, or is not the one that they need.
func (d *Driver) Unrelayed(ctx context.Context, kind RelayKind, services ...*stack.Service) (map[string]bool, error) {
	if len(services) == 0 {
		return nil, nil
	}
	relays, err := d.relays(ctx, kind, "")
	lacking := map[string]bool{}
	for _, service := range services {
		if !slices.ContainsFunc(relays, func(relay container.Summary) bool { return serves(relay, service) }) {
			lacking[service.Name] = true
		}
	}
	return lacking, err
}

func serves(relay container.Summary, service *stack.Service) bool {
	return relay.Labels[labelService] == service.Name && relay.State == container.StateRunning && relay.Labels[labelRelay] == relayDigest(service) &&
		len(stack.Value(relay.NetworkSettings).Networks) >= len(service.Compose.Networks)
}

// InspectRelay returns the relay that carries a service's name as if it were an instance, which is empty if there is none.
func (d *Driver) InspectRelay(ctx context.Context, project stack.Project, service string) (stack.Instance, error) {
	found, err := d.api().ContainerInspect(ctx, project.Join(service, string(ServiceRelay)), client.ContainerInspectOptions{})
	if err != nil {
		return stack.Instance{}, plain(ignoreAbsent(err))
	}
	return instanceOf(&found.Container, nil), nil
}

// BridgeProgramDir returns the folder on this machine that the bridge of a name runs its program from, or "".
func (d *Driver) BridgeProgramDir(ctx context.Context, name string) (string, error) {
	bridges, err := d.relays(ctx, Bridge, name)
	for _, bridge := range bridges {
		for _, mount := range bridge.Mounts {
			if mount.Destination == RelayProgramDir {
				return mount.Source, nil
			}
		}
	}
	return "", err
}

// RemoveRelays removes those of a kind, for one service or, given "", for all.
func (d *Driver) RemoveRelays(ctx context.Context, kind RelayKind, service string) error {
	relays, err := d.relays(ctx, kind, service)
	if err != nil {
		return err
	}
	return parallel.Each(relays, func(relay container.Summary) error {
		return d.change(ctx, func(ctx context.Context) error { return d.remove(ctx, relay.ID, false) })
	})
}

// StartRelay replaces a service's relay, and returns when the new one listens.
func (d *Driver) StartRelay(ctx context.Context, relay Relay) error {
	facts, err := d.Facts(ctx)
	if err == nil {
		err = d.RemoveRelays(ctx, relay.Kind, relay.Service.Name)
	}
	if err != nil {
		return err
	}
	c := driver.Creation{Project: relay.Project, Service: relayService(relay, facts), Warn: func(string) {}}
	r, err := translate(c, naming{name: relay.Project.Join(relay.Service.Name, string(relay.Kind)), aliases: true}, nil)
	if err != nil {
		return err
	}
	// Compose's `down` goes by the service's label; its `exec` takes the lowest number.
	r.Config.Labels[labelRelay], r.Config.Labels[labelNumber] = relayDigest(relay.Service), strconv.Itoa(stack.MaxReplicas+1)
	if relay.Kind == Bridge {
		r.Config.Labels[labelBridge] = "true"
	}
	return d.change(ctx, func(ctx context.Context) error {
		if err := d.ensureEmptyImage(ctx, relayImage); err != nil {
			return err
		}
		if d.runRelay(ctx, r, c, relay) == nil {
			return nil
		}
		// Under the AppArmor profile of Docker's snap, no program can start with this option. The relay can do
		// without: it has no capabilities, and no file that could give it any.
		r.HostConfig.SecurityOpt = slices.DeleteFunc(r.HostConfig.SecurityOpt, func(option string) bool { return option == noNewPrivileges })
		return d.runRelay(ctx, r, c, relay)
	})
}

const noNewPrivileges = "no-new-privileges"

func (d *Driver) runRelay(ctx context.Context, r *request, c driver.Creation, relay Relay) error {
	id, err := d.createOverNamesake(ctx, r, c)
	if err != nil {
		return err
	}
	if _, err = d.api().ContainerStart(ctx, id, client.ContainerStartOptions{}); err == nil {
		err = d.awaitRelay(ctx, id, len(forwards(relay.Service)))
	}
	if err != nil {
		return errors.Join(fmt.Errorf("its relay cannot start: %w", plain(err)), d.remove(ctx, id, false))
	}
	return nil
}

func relayService(relay Relay, facts Facts) *stack.Service {
	service := &stack.Service{Name: relay.Service.Name, Image: relayImage, Networks: relay.Service.Networks}
	c := &service.Compose
	c.Entrypoint, c.Command = append(slices.Clone(relay.Command), "relay"), forwards(relay.Service)
	c.Networks, c.Restart = relayNetworks(relay.Service), types.RestartPolicyUnlessStopped
	c.ReadOnly, c.CapDrop, c.SecurityOpt = true, []string{"ALL"}, []string{noNewPrivileges, "label=disable"}
	c.Sysctls = types.Mapping{"net.ipv4.ip_unprivileged_port_start": "0"}
	// The sockets are the user's alone, and a rootless engine's root is the user.
	if c.User = "0"; !facts.rootless {
		c.User, c.UserNSMode = fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid()), "host"
	}
	c.Volumes = []types.ServiceVolumeConfig{
		{Type: types.VolumeTypeBind, Source: relay.ProgramDir, Target: RelayProgramDir, ReadOnly: true, Bind: &types.ServiceVolumeBind{}},
		{Type: types.VolumeTypeBind, Source: relay.SocketDir, Target: relaySocketDir, ReadOnly: true, Bind: &types.ServiceVolumeBind{}},
	}
	return service
}

func (d *Driver) awaitRelay(ctx context.Context, id string, ports int) error {
	for began, seen := time.Now(), false; ; {
		found, err := d.api().ContainerInspect(ctx, id, client.ContainerInspectOptions{})
		if err != nil {
			return err
		}
		state := found.Container.State
		if !state.Running || found.Container.RestartCount > 0 || time.Since(began) > timeout {
			return fmt.Errorf("it is %s, with exit code %d %s", state.Status, state.ExitCode, strings.TrimSpace(state.Error))
		}
		// Where its sockets cannot be seen, staying up has to do. That takes a while, since they cannot be seen
		// either between its death and the engine's noticing that.
		listeners, err := proc.Listeners(state.Pid)
		listeners = slices.DeleteFunc(listeners, func(l proc.Listener) bool { return l.Address.IsLoopback() })
		if seen = seen || proc.InContainer(state.Pid, id); err == nil && len(listeners) >= ports || !seen && time.Since(began) > 2*time.Second {
			return nil
		}
		if err := background.Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
}
