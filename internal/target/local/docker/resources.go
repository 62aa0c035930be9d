package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"tutti/internal/plan"
	"tutti/internal/stack"
)

// Resources looks up the networks and volumes that the stack's containers use. An external one must exist.
func (d *Driver) Resources(ctx context.Context, wanted *stack.Stack) (networks, volumes map[string]plan.Resource, err error) {
	ctx, cancel := context.WithTimeout(ctx, endurance)
	defer cancel()
	listed, err := d.api().NetworkList(ctx, client.NetworkListOptions{})
	if err != nil {
		return nil, nil, plain(err)
	}
	networks, volumes = map[string]plan.Resource{}, map[string]plan.Resource{}
	ids := map[string]bool{}
	for _, n := range listed.Items {
		networks[n.Name], ids[n.ID], ids[stack.ShortID(n.ID)] = d.resource(n.ID, n.Labels), true, true
	}
	var absent []string
	note := func(service *stack.Service, kind, name string) {
		problem := fmt.Sprintf("network %s declared as external, but could not be found", name) // scripts look for Compose's words
		if kind == plan.Volume {
			problem = fmt.Sprintf("external volume %q not found", name)
		}
		absent = append(absent, fmt.Sprintf("%s: %s; `docker %s create %s` makes it", cmp.Or(service.Name, "--all-resources"), problem, kind, name))
	}
	asked := map[string]bool{}
	for _, service := range wanted.ResourceUsers() {
		for _, key := range slices.Sorted(maps.Keys(service.Networks)) {
			n := service.Networks[key]
			// A swarm's node lists an overlay network only while it uses it.
			if _, exists := networks[n.Name]; bool(n.External) && !exists && !ids[n.Name] && !d.inSwarm(ctx) {
				note(service, plan.Network, n.Name)
				ids[n.Name] = true // so that it is named once
			}
		}
		for _, key := range slices.Sorted(maps.Keys(service.Volumes)) {
			v := service.Volumes[key]
			if asked[v.Name] {
				continue
			}
			asked[v.Name] = true
			switch found, err := d.api().VolumeInspect(ctx, v.Name, client.VolumeInspectOptions{}); {
			case err == nil:
				volumes[v.Name] = d.resource(v.Name, found.Volume.Labels)
			case !cerrdefs.IsNotFound(err):
				return nil, nil, plain(err)
			case bool(v.External):
				note(service, plan.Volume, v.Name)
			}
		}
	}
	if absent != nil {
		return nil, nil, stack.Invalidf("%s", strings.Join(absent, "\n"))
	}
	return networks, volumes, nil
}

func (d *Driver) inSwarm(ctx context.Context) bool {
	info, err := d.api().Info(ctx, client.InfoOptions{})
	return err == nil && info.Info.Swarm.LocalNodeState == "active"
}

func (d *Driver) resource(id string, labels map[string]string) plan.Resource {
	return plan.Resource{ID: id, Owned: labels[labelProject] == d.project, Digest: labels[labelDigest]}
}

// CreateVolume makes a volume. The engine takes that as done if it exists.
func (d *Driver) CreateVolume(ctx context.Context, key string, config types.VolumeConfig) error {
	return d.change(ctx, func(ctx context.Context) error {
		options := volumeOptions(config)
		if d.onTriton() { // which insists on a driver, and takes this one for its own
			options.Driver = cmp.Or(options.Driver, "local")
		}
		options.Labels = resourceLabels(d.project, labelVolume, key, stack.DigestOf(config), options.Labels)
		_, err := d.api().VolumeCreate(ctx, options)
		return err
	})
}

func volumeOptions(config types.VolumeConfig) client.VolumeCreateOptions {
	return client.VolumeCreateOptions{Name: config.Name, Driver: config.Driver, DriverOpts: config.DriverOpts, Labels: config.Labels}
}

// CreateNetwork makes a network unless there is one of its name.
func (d *Driver) CreateNetwork(ctx context.Context, key string, config types.NetworkConfig) error {
	options, err := networkOptions(config)
	if err != nil {
		return err
	}
	options.Labels = resourceLabels(d.project, labelNetwork, key, stack.DigestOf(config), options.Labels)
	return d.change(ctx, func(ctx context.Context) error {
		created, err := d.api().NetworkCreate(ctx, config.Name, options)
		if cerrdefs.IsConflict(err) {
			return nil
		} else if err != nil || !d.olderThan("1.44") {
			return err
		}
		// An old engine lets two networks share a name, and then can use neither.
		namesakes, err := d.api().NetworkList(ctx, client.NetworkListOptions{Filters: make(client.Filters).Add("name", config.Name)})
		if slices.ContainsFunc(namesakes.Items, func(n network.Summary) bool { return n.Name == config.Name && n.ID != created.ID }) {
			_, err = d.api().NetworkRemove(ctx, created.ID, client.NetworkRemoveOptions{})
		}
		return err
	})
}

func networkOptions(config types.NetworkConfig) (client.NetworkCreateOptions, error) {
	options := client.NetworkCreateOptions{
		Driver: config.Driver, Options: config.DriverOpts, Internal: config.Internal, Attachable: config.Attachable,
		EnableIPv4: config.EnableIPv4, EnableIPv6: config.EnableIPv6, Labels: config.Labels,
	}
	if ipam := config.Ipam; ipam.Driver != "" || len(ipam.Config)+len(ipam.Options) > 0 {
		options.IPAM = &network.IPAM{Driver: ipam.Driver, Options: ipam.Options}
	}
	var errs []error
	prefix := func(s string) (p netip.Prefix) {
		errs = append(errs, p.UnmarshalText([]byte(s)))
		return p
	}
	address := func(s string) (a netip.Addr) {
		errs = append(errs, a.UnmarshalText([]byte(s)))
		return a
	}
	for _, pointer := range config.Ipam.Config {
		pool := stack.Value(pointer)
		converted := network.IPAMConfig{Subnet: prefix(pool.Subnet), IPRange: prefix(pool.IPRange), Gateway: address(pool.Gateway), AuxAddress: map[string]netip.Addr{}}
		for name, auxiliary := range pool.AuxiliaryAddresses {
			converted.AuxAddress[name] = address(auxiliary)
		}
		options.IPAM.Config = append(options.IPAM.Config, converted)
	}
	return options, errors.Join(errs...)
}

// NetworkUsers returns the ids of the running containers on a network, whoever made them, with their names.
func (d *Driver) NetworkUsers(ctx context.Context, name string) (map[string]string, error) {
	found, err := d.api().NetworkInspect(ctx, name, client.NetworkInspectOptions{})
	users := map[string]string{}
	for id, endpoint := range found.Network.Containers {
		users[id] = endpoint.Name
	}
	return users, plain(ignoreAbsent(err))
}

// errMiscounted is a bug of the engine, whose count of a network's endpoints can miss one that leaves.
var errMiscounted = errors.New("no container uses it, but the Docker engine has lost count of its endpoints; restart the engine, and try again")

func hasEndpoints(err error) bool {
	return err != nil && strings.Contains(err.Error(), "active endpoints")
}

// RemoveNetwork removes a network by name or id.
func (d *Driver) RemoveNetwork(ctx context.Context, name string) error {
	return d.change(ctx, func(ctx context.Context) error {
		_, err := d.api().NetworkRemove(ctx, name, client.NetworkRemoveOptions{})
		if !hasEndpoints(err) {
			return ignoreAbsent(err)
		}
		if users, lookErr := d.NetworkUsers(ctx, name); lookErr != nil || len(users) > 0 {
			return err
		}
		// The last one may have left only just now.
		if _, err = d.api().NetworkRemove(ctx, name, client.NetworkRemoveOptions{}); hasEndpoints(err) {
			return errMiscounted
		}
		return ignoreAbsent(err)
	})
}
