package docker

import (
	"context"
	"slices"

	"github.com/moby/moby/api/types/network"
)

// ImagePorts lists the TCP ports that an image declares.
func (d *Driver) ImagePorts(ctx context.Context, id string) (ports []int, _ error) {
	image, err := d.imageDefaults(ctx, id)
	for port := range image.ExposedPorts {
		if port.Proto() == network.TCP {
			ports = append(ports, int(port.Num()))
		}
	}
	slices.Sort(ports)
	return ports, err
}
