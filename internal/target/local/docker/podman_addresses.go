package docker

import (
	"context"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
)

// Podman gives a container the next address in turn at each start, so every restart would move a name. Unlike Docker it
// takes an address by request on any network. Those come from the top of the subnet: after a reboot Podman counts
// from the bottom again, and would give a low one away to whichever container starts first.

// fixAddresses asks for an address on each of the stack's own networks whose addresses the file leaves to the engine.
// They stay reserved until release is called, by when the container's label tells of them.
func (d *Driver) fixAddresses(ctx context.Context, r *request, c driver.Creation) (release func(), _ error) {
	release = func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		for _, address := range r.meta.Addresses {
			delete(d.reserved, address)
		}
	}
	if !d.onPodman() {
		return release, nil
	}
	var inherited map[string]netip.Addr
	overlaps := (c.Service.Rollout(false).StartFirst || c.Service.Rollout(true).StartFirst) && c.Service.Exclusive() == ""
	if c.Predecessor != nil && !overlaps {
		inherited = metaOf(c.Predecessor.Labels).Addresses
	}
	r.meta.Addresses = map[string]netip.Addr{}
	for _, config := range c.Service.Networks {
		i := slices.IndexFunc(r.attachments, func(a attachment) bool { return a.network == config.Name })
		if i < 0 || bool(config.External) || len(config.Ipam.Config) > 0 || config.Ipam.Driver != "" || r.attachments[i].settings.IPAddress.IsValid() {
			continue
		}
		found, err := d.api().NetworkInspect(ctx, config.Name, client.NetworkInspectOptions{})
		if err != nil {
			return release, plain(err)
		}
		if address := d.reserve(found.Network, inherited[config.Name]); address.IsValid() {
			settings := r.attachments[i].settings
			settings.IPAMConfig = new(stack.Value(settings.IPAMConfig))
			settings.IPAMConfig.IPv4Address, r.meta.Addresses[config.Name] = address, address
			// Podman does not announce a new MAC address, so callers would go on sending to the old one for half a minute.
			if len(settings.MacAddress) == 0 {
				settings.MacAddress = append(network.HardwareAddr{0x02, 0x74}, address.AsSlice()...)
			}
		}
	}
	r.Config.Labels = containerLabels(c, r.meta)
	return release, nil
}

// reserve returns the inherited address if the network still has it, else the highest free one, or none.
func (d *Driver) reserve(n network.Inspect, inherited netip.Addr) netip.Addr {
	i := slices.IndexFunc(n.IPAM.Config, func(pool network.IPAMConfig) bool { return pool.Subnet.Addr().Is4() })
	if i < 0 || n.Driver != "bridge" || n.Labels[labelProject] != d.project {
		return netip.Addr{}
	} else if n.IPAM.Config[i].Subnet.Contains(inherited) {
		return inherited
	}
	taken := map[netip.Addr]bool{n.IPAM.Config[i].Gateway: true}
	for _, endpoint := range n.Containers {
		taken[endpoint.IPv4Address.Addr()] = true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, e := range d.entries {
		taken[metaOf(e.instance.Labels).Addresses[n.Name]] = true
	}
	address := highestFree(n.IPAM.Config[i].Subnet, func(a netip.Addr) bool { return taken[a] || d.reserved[a] })
	d.reserved[address] = true
	return address
}

// highestFree looks through the upper half of a subnet, below its broadcast address.
func highestFree(subnet netip.Prefix, taken func(netip.Addr) bool) netip.Addr {
	bytes, size := subnet.Masked().Addr().As4(), uint32(1)<<(32-subnet.Bits())
	binary.BigEndian.PutUint32(bytes[:], binary.BigEndian.Uint32(bytes[:])+size-1)
	address := netip.AddrFrom4(bytes)
	for range size / 2 {
		if address = address.Prev(); !taken(address) {
			return address
		}
	}
	return netip.Addr{}
}
