// Package imageconfig tells what an image says of itself, without pulling its layers.
package imageconfig

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// Config is the part of an image's configuration that tutti acts on.
type Config struct {
	// Volumes are the paths of its VOLUME instructions, sorted, so that a folder comes before those inside it.
	Volumes []string `json:"volumes,omitempty"`
	// User is its USER as written: a name or a number, perhaps with a group. It is empty for root.
	User string `json:"user,omitempty"`
	// Entrypoint and Cmd are not stored, since nothing is planned by them.
	Entrypoint, Cmd []string `json:"-"`
}

// New takes the fields as an image has them.
func New(volumes map[string]struct{}, user string, entrypoint, cmd []string) Config {
	if name, _, _ := strings.Cut(user, ":"); name == "root" || name == "0" {
		user = ""
	}
	return Config{User: user, Entrypoint: entrypoint, Cmd: cmd}.WithVolumes(slices.Collect(maps.Keys(volumes)))
}

// WithVolumes returns a copy with further volumes.
func (c Config) WithVolumes(volumes []string) Config {
	all := slices.Clone(c.Volumes)
	for _, volume := range volumes {
		if volume = path.Join("/", volume); volume != "/" {
			all = append(all, volume)
		}
	}
	slices.Sort(all)
	c.Volumes = slices.Compact(all)
	return c
}
