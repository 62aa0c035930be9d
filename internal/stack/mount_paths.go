package stack

import (
	"path"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

// CleanTarget spells a path in a container in one way. Nearly every image links /var/run to /run.
func CleanTarget(target string) string {
	if target = path.Clean("/" + target); strings.HasPrefix(target+"/", "/var/run/") {
		return strings.TrimPrefix(target, "/var")
	}
	return target
}

// IsBelow reports whether a path in a container lies inside a folder there.
func IsBelow(target, folder string) bool {
	return strings.HasPrefix(CleanTarget(target), strings.TrimSuffix(CleanTarget(folder), "/")+"/")
}

// MayMountAbove reports whether a file that is copied to a path could land in one of the service's mounts, or be hidden by one.
func (s *Service) MayMountAbove(target string) bool {
	folders := []string{"/dev"}
	for _, volume := range s.Compose.Volumes {
		folders = append(folders, volume.Target)
	}
	for _, entry := range s.Compose.Tmpfs {
		folder, _, _ := strings.Cut(entry, ":")
		folders = append(folders, folder)
	}
	return slices.ContainsFunc(folders, func(folder string) bool { return IsBelow(target, folder) }) ||
		slices.ContainsFunc(s.Compose.VolumesFrom, func(from string) bool { return !strings.HasPrefix(from, types.ContainerPrefix) })
}
