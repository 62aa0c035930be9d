package docker

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"

	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
)

type attachment struct {
	network  string
	settings *network.EndpointSettings
}

var loopback = netip.MustParseAddr("127.0.0.1")

func (r *request) addPorts(service *stack.Service) error {
	exposed, bindings := network.PortSet{}, network.PortMap{}
	for _, config := range service.Compose.Ports {
		port, err := network.ParsePort(fmt.Sprintf("%d/%s", config.Target, config.Protocol))
		address, addressErr := optionalAddress(config.HostIP)
		if err := cmp.Or(err, addressErr); err != nil {
			return &fieldError{"ports", err}
		}
		exposed[port] = struct{}{}
		bindings[port] = append(bindings[port], network.PortBinding{HostIP: address, HostPort: config.Published})
	}
	for _, entry := range service.Compose.Expose {
		ports, err := network.ParsePortRange(entry)
		if err != nil {
			return &fieldError{"expose", err}
		}
		for port := range ports.All() {
			exposed[port] = struct{}{}
		}
	}

	// What tutti itself must reach gets a port on loopback, since a container's own address is out of reach
	// under Docker Desktop and a rootless engine.
	r.meta.Endpoints = map[string]int{}
	for name, endpoint := range service.Tutti.Endpoints {
		r.meta.Endpoints[name] = endpoint.ContainerPort()
	}
	if ready := service.Tutti.Ready; ready != nil && ready.Port != 0 {
		r.meta.Endpoints[ready.Endpoint] = ready.Port
	}
	for _, number := range slices.AppendSeq(slices.Clone(service.Published), maps.Values(r.meta.Endpoints)) {
		port, _ := network.PortFrom(uint16(number), network.TCP)
		if !service.SharesNetwork() && len(bindings[port]) == 0 {
			exposed[port], bindings[port] = struct{}{}, []network.PortBinding{{HostIP: loopback}}
			r.meta.Internal = append(r.meta.Internal, number)
		}
	}
	r.Config.ExposedPorts, r.HostConfig.PortBindings = exposed, bindings
	return nil
}

func optionalAddress(s string) (netip.Addr, error) {
	if s == "" {
		return netip.Addr{}, nil
	}
	return netip.ParseAddr(s)
}

func (r *request) addNetworks(c driver.Creation, n naming) error {
	s := c.Service.Compose
	r.HostConfig.Links = links(c)
	if s.NetworkMode == network.NetworkBridge && s.MacAddress != "" {
		settings, err := endpointSettings(types.ServiceNetworkConfig{MacAddress: s.MacAddress}, false)
		if err != nil {
			return &fieldError{"mac_address", err}
		}
		r.attachments = []attachment{{s.NetworkMode, settings}}
	}
	if s.NetworkMode != "" {
		return nil
	}
	r.HostConfig.NetworkMode = network.NetworkNone
	for i, key := range s.NetworksByPriority() {
		config := stack.Value(s.Networks[key])
		if i == 0 {
			config.MacAddress = cmp.Or(config.MacAddress, s.MacAddress)
			r.HostConfig.NetworkMode = container.NetworkMode(c.Service.Networks[key].Name)
		}
		settings, err := endpointSettings(config, s.Networks[key] != nil)
		if err != nil {
			return &fieldError{"networks." + key, err}
		}
		settings.Links, settings.Aliases = r.HostConfig.Links, []string{n.name}
		if n.aliases {
			if config.ServiceNameAliasEnabled() {
				settings.Aliases = append(settings.Aliases, c.Service.Name)
			}
			settings.Aliases = append(settings.Aliases, config.Aliases...)
		}
		r.attachments = append(r.attachments, attachment{c.Service.Networks[key].Name, settings})
	}
	return nil
}

func endpointSettings(config types.ServiceNetworkConfig, configured bool) (*network.EndpointSettings, error) {
	settings := &network.EndpointSettings{DriverOpts: maps.Clone(config.DriverOpts), GwPriority: config.GatewayPriority}
	if config.InterfaceName != "" {
		settings.DriverOpts = merged(config.DriverOpts, types.Options{"com.docker.network.endpoint.ifname": config.InterfaceName})
	}
	if config.MacAddress != "" {
		address, err := net.ParseMAC(config.MacAddress)
		if err != nil {
			return nil, err
		}
		settings.MacAddress = network.HardwareAddr(address)
	}
	if !configured {
		return settings, nil
	}
	v4, v4Err := optionalAddress(config.Ipv4Address)
	v6, v6Err := optionalAddress(config.Ipv6Address)
	settings.IPAddress, settings.IPAMConfig = v4, &network.EndpointIPAMConfig{IPv4Address: v4.Unmap(), IPv6Address: v6}
	for _, entry := range config.LinkLocalIPs {
		address, err := netip.ParseAddr(entry)
		if err != nil {
			return nil, err
		}
		settings.IPAMConfig.LinkLocalIPs = append(settings.IPAMConfig.LinkLocalIPs, address)
	}
	return settings, cmp.Or(v4Err, v6Err)
}

// links gives each linked container the three names that Compose does.
func links(c driver.Creation) []string {
	split := func(link string) (name, alias string) {
		name, alias, _ = strings.Cut(link, ":")
		return name, cmp.Or(alias, name)
	}
	var all []string
	for _, link := range c.Service.Compose.Links {
		service, alias := split(link)
		full := c.Project.Join(service, strconv.Itoa(c.Index))
		for _, peer := range c.Peers(service) {
			all = append(all, peer.Name+":"+alias, peer.Name+":"+full[len(c.Project.Name)+1:], peer.Name+":"+full)
		}
	}
	for _, link := range c.Service.Compose.ExternalLinks {
		name, alias := split(link)
		all = append(all, name+":"+alias)
	}
	return all
}
