package cli

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/format"
	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/source/composefile"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
)

// oneOff returns the service to run, and for a cluster the stack to translate it in.
func (f *runFlags) oneOff(p *intent.Project, spec stack.Service, args []string) (*stack.Service, *stack.Stack, error) {
	service, err := f.override(p, spec, args)
	if err != nil || p.Stack.Away == nil {
		return service, nil, err
	}
	if err := f.checkForCluster(); err != nil {
		return nil, nil, err
	}
	// The target may expose these ports, and a translation resolves the supplied values itself.
	service.Compose.Ports, service.Supplied = spec.Compose.Ports, spec.Supplied
	translatable, err := withOneOff(p, service)
	return service, translatable, err
}

// override lays the command line over a copy of the service.
func (f *runFlags) override(p *intent.Project, service stack.Service, args []string) (*stack.Service, error) {
	c := &service.Compose
	c.Restart, c.ContainerName, c.Tty, c.StdinOpen = "", "", f.wantsTerminal(), f.interactive
	if c.Deploy != nil {
		c.Deploy = &types.DeployConfig{Resources: c.Deploy.Resources}
	}
	given := types.MappingWithEquals{}
	for _, path := range f.envFiles {
		values, err := composefile.ReadEnvFile(path, p.Env)
		if err != nil {
			return nil, err
		}
		given.OverrideBy(types.Mapping(values).ToMappingWithEquals())
	}
	given.OverrideBy(types.NewMappingWithEquals(variables(f.env, types.Mapping(p.Env).Resolve)))
	if p.Stack.Away != nil {
		service.Supplied = nil
		overrideReferences(&service, given)
	}
	c.Environment, service.Supplied = types.MappingWithEquals{}.OverrideBy(service.Variables()).OverrideBy(given), nil

	var entrypoint types.ShellCommand
	if f.entrypoint != nil {
		if err := entrypoint.DecodeMapstructure(*f.entrypoint); err != nil {
			return nil, stack.Invalidf("--entrypoint: %v", err)
		}
		c.Entrypoint, c.Command = append(types.ShellCommand{}, entrypoint...), types.ShellCommand{}
	}
	if len(args) > 0 {
		c.Command = args
	}
	if service.Kind() == stack.Container {
		return &service, f.overrideContainer(&service)
	}
	if f.user != "" || len(f.volumes)+len(f.ports)+len(f.capAdd)+len(f.capDrop)+len(f.labels) > 0 {
		return nil, stack.Invalidf("%s is a host process: --user, --volume, --publish, --label and --cap-* are for containers", service.Name)
	}
	process := *service.Tutti.Process
	if words := slices.Concat([]string(entrypoint), args); len(words) > 0 {
		process.Command = words
	}
	if process.WorkingDir = filepath.Join(process.WorkingDir, f.workdir); filepath.IsAbs(f.workdir) {
		process.WorkingDir = f.workdir
	}
	service.Tutti.Process = &process
	return &service, nil
}

func (f *runFlags) overrideContainer(service *stack.Service) error {
	c := &service.Compose
	c.User, c.WorkingDir = cmp.Or(f.user, c.User), cmp.Or(f.workdir, c.WorkingDir)
	without := func(list, removed []string) []string {
		return slices.DeleteFunc(slices.Clone(list), func(s string) bool { return slices.Contains(removed, s) })
	}
	c.CapAdd, c.CapDrop = append(without(c.CapAdd, f.capDrop), f.capAdd...), append(without(c.CapDrop, f.capAdd), f.capDrop...)
	c.Labels = maps.Clone(c.Labels)
	for _, label := range f.labels {
		key, value, _ := strings.Cut(label, "=")
		c.Labels = c.Labels.Add(key, value)
	}
	if err := conflict("--service-ports", f.servicePorts, "--publish", len(f.ports) > 0); err != nil {
		return err
	}
	if !f.servicePorts {
		c.Ports = nil
	}
	for _, entry := range f.ports {
		ports, err := types.ParsePortConfig(entry)
		if err != nil {
			return stack.Invalidf("--publish %s: %v", entry, err)
		}
		c.Ports = append(c.Ports, ports...)
	}
	for _, entry := range f.volumes {
		volume, err := format.ParseVolume(entry)
		if err == nil && volume.Type == types.VolumeTypeBind {
			volume.Source, err = filepath.Abs(volume.Source)
		}
		if err != nil {
			return stack.Invalidf("--volume %s: %v", entry, err)
		}
		c.Volumes = append(slices.DeleteFunc(slices.Clone(c.Volumes), func(v types.ServiceVolumeConfig) bool { return v.Target == volume.Target }), volume)
	}
	return nil
}
