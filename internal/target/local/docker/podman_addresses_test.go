package docker

import (
	"net/netip"
	"testing"

	"github.com/moby/moby/api/types/network"
)

func TestFixedAddressesStayOutOfPodmansWay(t *testing.T) {
	d := &Driver{project: "shop", reserved: map[netip.Addr]bool{}}
	n := network.Inspect{Containers: map[string]network.EndpointResource{"other": {IPv4Address: netip.MustParsePrefix("10.0.0.5/29")}}}
	n.Driver, n.Labels = "bridge", map[string]string{labelProject: "shop"}
	n.IPAM.Config = []network.IPAMConfig{{Subnet: netip.MustParsePrefix("10.0.0.0/29")}}
	for _, test := range []struct{ inherited, want string }{
		{"10.9.9.9", "10.0.0.6"}, {"10.0.0.6", "10.0.0.6"}, {"10.9.9.9", "10.0.0.4"}, {"10.9.9.9", "10.0.0.3"}, {"10.9.9.9", "invalid IP"},
	} {
		if got := d.reserve(n, netip.MustParseAddr(test.inherited)).String(); got != test.want {
			t.Errorf("after %s: got %s, want %s", test.inherited, got, test.want)
		}
	}
	if n.Labels = nil; d.reserve(n, netip.MustParseAddr("10.0.0.6")).IsValid() {
		t.Error("it takes an address on someone else's network")
	}
}
