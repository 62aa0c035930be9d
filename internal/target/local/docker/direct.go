package docker

import "net"

// DirectHost returns a running container's own address if this machine reaches that, or "".
func (d *Driver) DirectHost(id string) string {
	_, inspected := d.known(id)
	if inspected == nil || inspected.NetworkSettings == nil {
		return ""
	}
	host, _, _ := net.SplitHostPort(backendOf(inspected, nil, 0)) // there may be none
	return host
}
