package composefile

import (
	"slices"
	"strconv"

	"tutti/internal/stack"
)

// OnTriton is Stack for a data centre, where every service is a machine with an address of its own.
func (l *Loaded) OnTriton(target stack.Target) (*stack.Stack, []stack.Notice, error) {
	for name, service := range sorted(l.project.Services) {
		if l.isSelected(name) && service.Image == "" && service.Build == nil && service.Provider == nil {
			return nil, nil, l.origins.errorf(servicePath(name), "only an image runs on Triton; give the service an image or a build, or a profile that is off there")
		}
	}
	away, err := l.awayFromHost(target)
	if err != nil {
		return nil, nil, err
	}
	away.project.Configs, away.project.Secrets = l.project.Configs, l.project.Secrets // Triton has no external ones either
	s, notices, err := l.withoutBindMounts(away)
	if err != nil {
		return nil, nil, err
	}
	for _, service := range s.Services {
		// A port is always published under its own number there, and that keeps no replica from it.
		service.Compose.Ports = slices.Clone(service.Compose.Ports)
		for i, port := range service.Compose.Ports {
			if port.Published == "0" || port.Published == strconv.Itoa(int(port.Target)) {
				service.Compose.Ports[i].Published = ""
			}
		}
		if service.Provider.OwnServer() && service.Tutti.Ready == nil { // in place of its healthcheck
			service.Tutti.Ready = &stack.Ready{TCP: true, Endpoint: service.Provider.Type}
		}
	}
	return s, notices, nil
}
