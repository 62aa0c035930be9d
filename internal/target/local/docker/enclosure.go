package docker

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/moby/moby/client"
)

// enclosure describes the container that tutti itself runs in, if that is one of the engine's own. This is how CI
// jobs and development containers use an engine: with its socket mounted.
type enclosure struct {
	Enclosed bool
	// OwnNetwork is set where its loopback is not the one that the engine publishes ports on.
	OwnNetwork bool
	// samePaths are the folders that the engine sees under the same path.
	samePaths []string
}

// ShareNetworkHint is what to do about a container with a network of its own.
const ShareNetworkHint = "start that container with `--network host`"

// Both engines mount a container's /etc/hostname from a folder that is named by its id.
var ownHostnameMount = regexp.MustCompile(`/([0-9a-f]{64})/(?:userdata/)?hostname /etc/hostname `)

var ownContainer = sync.OnceValue(func() string {
	table, _ := os.ReadFile("/proc/self/mountinfo") // macOS has none, and no containers
	if match := ownHostnameMount.FindSubmatch(table); match != nil {
		return string(match[1])
	}
	return ""
})

func (d *Driver) findEnclosure(ctx context.Context) (enclosure, error) {
	if ownContainer() == "" {
		return enclosure{}, nil
	}
	found, err := d.api().ContainerInspect(ctx, ownContainer(), client.ContainerInspectOptions{})
	if err != nil { // an engine inside the container does not know it
		return enclosure{}, ignoreAbsent(err)
	}
	own := enclosure{Enclosed: true, OwnNetwork: !found.Container.HostConfig.NetworkMode.IsHost()}
	for _, m := range found.Container.Mounts {
		if m.Source == m.Destination {
			own.samePaths = append(own.samePaths, m.Source)
		}
	}
	return own, nil
}

func (e enclosure) sharesPath(path string) bool {
	return !e.Enclosed || slices.ContainsFunc(e.samePaths, func(dir string) bool { return strings.HasPrefix(path+"/", dir+"/") })
}

// inOwnNetwork asks the engine nothing outside a container. One that cannot be asked fails the next call too.
func (d *Driver) inOwnNetwork(ctx context.Context) bool {
	if ownContainer() == "" {
		return false
	}
	facts, _ := d.Facts(ctx)
	return facts.OwnNetwork
}
