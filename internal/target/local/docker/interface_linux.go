package docker

import "golang.org/x/sys/unix"

// hasInterface asks for one by its name. net.InterfaceByName lists them all, and each container adds one. /sys/class/net
// may show those of another namespace.
func hasInterface(name string) bool {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return false
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(socket)
	return unix.IoctlIfreq(socket, unix.SIOCGIFINDEX, request) == nil
}
