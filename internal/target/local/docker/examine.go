package docker

import (
	"context"
	"os"
	"runtime"
	"slices"

	"github.com/moby/moby/client"
	"github.com/moby/moby/client/pkg/versions"

	"tutti/internal/target"
)

// Examination is what an engine says of itself.
type Examination struct {
	// Product is its name for people, such as Podman.
	Product, Version, API string
	// Oldest is the first release that tutti is tested on, if this one is older.
	Oldest string
	// CanRelay is set where its containers can reach host processes.
	CanRelay bool
	// Unreachable is set where tutti runs in one of its containers, and cannot reach the others' ports.
	Unreachable bool
}

// Examine asks an engine about itself. dir is the state folder.
func Examine(ctx context.Context, connection target.Connection, dir string) (Examination, error) {
	d, err := New(connection, "", nil)
	if err != nil {
		return Examination{}, err
	}
	defer d.Close()
	if err := d.Ping(ctx); err != nil {
		return Examination{}, err
	}
	facts, err := d.Facts(ctx)
	if err != nil {
		return Examination{}, err
	}
	found := Examination{Product: "Docker", Version: facts.version, API: d.api().ClientVersion(), CanRelay: facts.CanRelay(dir), Unreachable: facts.OwnNetwork}
	switch {
	case d.onPodman():
		if found.Product = "Podman"; versions.LessThan(facts.version, "5") {
			found.Oldest = "Podman 5"
		}
	case d.olderThan("1.41"):
		found.Oldest = "Docker 20.10"
	case facts.system == "Docker Desktop":
		found.Product = "Docker Desktop's engine"
	}
	if facts.rootless {
		found.Product = "rootless " + found.Product
	}
	return found, nil
}

// Facts are the things about an engine that do not change while it runs.
type Facts struct {
	// SharesMachine is set where it runs directly on this machine, and not in a virtual one.
	SharesMachine              bool
	rootless                   bool
	version, system, logDriver string
	enclosure
}

// Facts asks the engine once.
func (d *Driver) Facts(ctx context.Context) (Facts, error) {
	if known := d.link.facts.Load(); known != nil {
		return *known, nil
	}
	ctx, cancel := context.WithTimeout(ctx, endurance)
	defer cancel()
	result, err := d.api().Info(ctx, client.InfoOptions{})
	if err != nil {
		return Facts{}, plain(err)
	}
	// An engine in a virtual machine, or outside the container that tutti runs in, has another host name.
	hostname, _ := os.Hostname()
	info := result.Info
	facts := Facts{
		SharesMachine: runtime.GOOS == "linux" && d.Local() && info.Name == hostname,
		rootless:      slices.Contains(info.SecurityOptions, "name=rootless"),
		version:       info.ServerVersion, system: info.OperatingSystem, logDriver: info.LoggingDriver,
	}
	if facts.enclosure, err = d.findEnclosure(ctx); err != nil {
		return Facts{}, plain(err)
	}
	d.link.facts.Store(&facts)
	return facts, nil
}

// CanRelay reports whether the engine's containers can run this binary and use this machine's sockets, both from
// a folder.
func (f Facts) CanRelay(dir string) bool { return f.SharesMachine && f.sharesPath(dir) }

// RoutesToContainers reports whether this machine reaches the addresses of the engine's containers.
func (f Facts) RoutesToContainers() bool { return f.SharesMachine && !f.rootless }
