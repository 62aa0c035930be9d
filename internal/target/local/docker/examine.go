package docker

import (
	"context"
	"os"
	"runtime"
	"slices"

	"github.com/moby/moby/client"

	"tutti/internal/target"
)

// Examination is what an engine says of itself.
type Examination struct {
	Version, API string
	// Old is set for one before 20.10, the oldest that tutti is tested on.
	Old bool
	// CanRelay is set where its containers can reach host processes.
	CanRelay bool
}

// Examine asks an engine about itself.
func Examine(ctx context.Context, connection target.Connection) (Examination, error) {
	d, err := New(connection, "", nil)
	if err != nil {
		return Examination{}, err
	}
	defer d.Close()
	if err := d.Ping(ctx); err != nil {
		return Examination{}, err
	}
	version, err := d.api().ServerVersion(ctx, client.ServerVersionOptions{})
	if err != nil {
		return Examination{}, plain(err)
	}
	canRelay, err := d.CanRelay(ctx)
	return Examination{Version: version.Version, API: d.api().ClientVersion(), Old: d.olderThan("1.41"), CanRelay: canRelay}, err
}

// engineFacts are the things about an engine that do not change while it runs.
type engineFacts struct {
	sharesMachine, rootless bool
	logDriver               string
}

func (d *Driver) facts(ctx context.Context) (engineFacts, error) {
	if known := d.knownFacts.Load(); known != nil {
		return *known, nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	result, err := d.api().Info(ctx, client.InfoOptions{})
	if err != nil {
		return engineFacts{}, plain(err)
	}
	// An engine in a virtual machine, or outside the container that tutti runs in, has another host name.
	hostname, _ := os.Hostname()
	facts := engineFacts{
		sharesMachine: runtime.GOOS == "linux" && d.Local() && result.Info.Name == hostname,
		rootless:      slices.Contains(result.Info.SecurityOptions, "name=rootless"),
		logDriver:     result.Info.LoggingDriver,
	}
	d.knownFacts.Store(&facts)
	return facts, nil
}

// CanRelay reports whether the engine's containers can run this binary and use this machine's sockets.
func (d *Driver) CanRelay(ctx context.Context) (bool, error) {
	facts, err := d.facts(ctx)
	return facts.sharesMachine, err
}
