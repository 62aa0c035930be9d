package resource

import (
	"maps"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

// wrap makes a command that runs a script, which finds the arguments in "$@".
func wrap(script, kind string, args ...string) types.ShellCommand {
	return append(types.ShellCommand{"sh", "-c", script, kind}, args...)
}

// arguments returns a server's command without the script that any release has put in front of it.
func arguments(command types.ShellCommand) types.ShellCommand {
	if len(command) >= 4 && command[0] == "sh" && command[1] == "-c" && servers[command[3]].major != "" {
		return command[4:]
	}
	return command
}

// StartLike gives a server the script that another spec of it starts with, if their own arguments are the same.
func StartLike(s, other *stack.Service) {
	own, others := arguments(s.Compose.Command), arguments(other.Compose.Command)
	if slices.Equal(own, others) || len(own) == 0 && len(other.Compose.Command) > 1 && slices.Equal(others, []string{Postgres}) { // a script names the image's own
		s.Compose.Command = other.Compose.Command
	}
	if stack.Value(s.Provider).Type == Bucket { // whose file can set no entrypoint
		s.Compose.Entrypoint = other.Compose.Entrypoint
	}
}

func mountAt(s *stack.Service, target string) *types.ServiceVolumeConfig {
	if i := slices.IndexFunc(s.Compose.Volumes, func(v types.ServiceVolumeConfig) bool { return v.Target == target }); i >= 0 {
		return &s.Compose.Volumes[i]
	}
	return nil
}

// DataFolder is where a type's server keeps its data, unless its file says otherwise.
func DataFolder(kind string) string { return servers[kind].data }

// MountOwnVolume mounts the volume that VolumeName names at a server's data folder.
func MountOwnVolume(project string, s *stack.Service, kind string) {
	key := s.Name + "-" + kind
	s.Compose.Volumes = slices.DeleteFunc(slices.Clone(s.Compose.Volumes), func(v types.ServiceVolumeConfig) bool { return v.Target == servers[kind].data })
	s.Compose.Volumes = append(s.Compose.Volumes, types.ServiceVolumeConfig{Type: types.VolumeTypeVolume, Source: key, Target: servers[kind].data, Volume: &types.ServiceVolumeVolume{}})
	volumes := map[string]types.VolumeConfig{key: {Name: VolumeName(project, s.Name, kind)}}
	maps.Copy(volumes, s.Volumes)
	s.Volumes = volumes
}

// UsesOwnVolume reports whether a service has that volume mounted.
func UsesOwnVolume(s *stack.Service, kind string) bool {
	return stack.Value(mountAt(s, servers[kind].data)).Source == s.Name+"-"+kind
}

// HasPlacedData reports whether tutti has chosen where a resource's data is, and not the image's anonymous volume.
func HasPlacedData(s *stack.Service, kind string) bool {
	return UsesOwnVolume(s, kind) || slices.Contains(s.Compose.Tmpfs, postgresData)
}

// UseAnonymous has a resource go on with any data that its service has on an anonymous volume, in place of its own
// volume. Nothing is copied, so a rollback finds the same data.
func UseAnonymous(s *stack.Service, anonymousAt func(path string) bool) {
	kind, c := s.Provider.Type, &s.Compose
	key, at := s.Name+"-"+kind, servers[kind].data
	switch {
	case !UsesOwnVolume(s, kind):
		return
	case anonymousAt(at):
	case kind == Postgres && anonymousAt(postgresHome) && stack.Value(c.Environment["PGDATA"]) == postgresData:
		at, c.Environment = postgresHome, maps.Clone(c.Environment)
		delete(c.Environment, "PGDATA")
		c.Tmpfs = slices.DeleteFunc(slices.Clone(c.Tmpfs), func(path string) bool { return path == postgresHome })
	default:
		return
	}
	s.Volumes = maps.Clone(s.Volumes)
	delete(s.Volumes, key)
	c.Volumes = slices.DeleteFunc(slices.Clone(c.Volumes), func(v types.ServiceVolumeConfig) bool { return v.Source == key || v.Target == at })
	mountAnonymous(s, at)
}

func mountAnonymous(s *stack.Service, at string) {
	s.Compose.Volumes = append(slices.Clone(s.Compose.Volumes), types.ServiceVolumeConfig{Type: types.VolumeTypeVolume, Target: at, Volume: &types.ServiceVolumeVolume{NoCopy: true}})
}
