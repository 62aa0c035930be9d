package driver

import (
	"maps"
	"os"
	"slices"

	"tutti/internal/stack"
)

// DetourPorts says where a program on this machine is to listen, by endpoint. It prefers the user's choice, then the
// port that the program is used to, and then the last time's.
func DetourPorts(detours []stack.Detour, remembered map[string]int, reserved func(port int) bool) (map[string]int, error) {
	ports := map[string]int{}
	for _, detour := range detours {
		ports[detour.Endpoint] = detour.Chosen
	}
	given := func(port int) bool { return slices.Contains(slices.Collect(maps.Values(ports)), port) }
	free := func(port int) bool { return port != 0 && !given(port) && Bindable(port) }
	for _, detour := range detours {
		switch name := detour.Endpoint; {
		case detour.Chosen != 0:
		case detour.Variable == "" && free(detour.Usual):
			ports[name] = detour.Usual
		case free(remembered[name]):
			ports[name] = remembered[name]
		default:
			port, err := FreePort(func(port int) bool { return given(port) || reserved(port) })
			if err != nil {
				return nil, err
			}
			ports[name] = port
		}
	}
	return ports, nil
}

// Bindable reports whether a program of this user's could listen on a port of 127.0.0.1.
func Bindable(port int) bool {
	const firstUnprivileged = 1024
	return (port >= firstUnprivileged || os.Geteuid() == 0) && !PortTaken("127.0.0.1", port, "tcp")
}
