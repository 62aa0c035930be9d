// Package docker runs containers on a Docker engine, made as Docker Compose makes them.
package docker

import (
	"context"
	"math"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/client"
	"github.com/moby/moby/client/pkg/versions"
	"golang.org/x/sync/semaphore"

	"tutti/internal/host/background"
	"tutti/internal/parallel"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/driver"
)

// Driver is the driver for one project's containers.
type Driver struct {
	link       *link
	connection target.Connection
	project    string
	sink       driver.Sink

	// calls bounds the changes that are asked of the engine at once; more would only queue inside it.
	calls chan struct{}
	// removals is a wider bound, since the containerd store clears up after many at once as quickly as after one.
	removals chan struct{}
	// portRanges serialises the starts that take a port from a range, which the engine does not do safely.
	portRanges sync.Mutex
	// pruning serialises the removals of images. The engine fails one whose layers another is pruning.
	pruning sync.Mutex

	// Names is held while it is worked out who holds an address that a name has lost, and while they are told.
	Names sync.Mutex
	turns *semaphore.Weighted

	watchdog *watchdog

	refreshing   sync.Mutex
	mu           sync.Mutex
	entries      map[string]*entry
	reserved     map[netip.Addr]bool
	reconnecting atomic.Bool
	watching     bool
	lifetime     context.Context
	close        func()
}

var _ interface {
	driver.Driver
	driver.PreStarter
	driver.Renamer
} = (*Driver)(nil)

// New returns a driver without contacting the engine. Without a sink it reports nothing.
func New(connection target.Connection, project string, sink driver.Sink) (*Driver, error) {
	if tunnel := connection.Tunnel; tunnel != nil {
		connection = target.Connection{Host: tunnel.Host, ConfigDir: tunnel.ConfigDir, Tunnel: tunnel}
	}
	guard := new(watchdog)
	guard.alive, guard.giveUp = context.WithCancel(context.Background())
	var options []client.Opt
	if sink != nil { // a command's own calls end with Ctrl-C
		options = append(options, client.WithHTTPRequestHook(guard.guard))
	}
	link, err := newLink(connection, options...)
	if err != nil {
		return nil, err
	}
	d := &Driver{link: link, connection: connection, project: project, sink: sink, calls: make(chan struct{}, 12), entries: map[string]*entry{}}
	d.removals = make(chan struct{}, 64)
	d.turns, d.reserved = semaphore.NewWeighted(everyone), map[netip.Addr]bool{}
	d.lifetime, d.close = context.WithCancel(context.Background())
	d.watchdog, guard.ping = guard, func() error { return d.ping(d.lifetime) }
	return d, nil
}

func (d *Driver) api() *engineClient { return d.link.current.Load() }

// Close implements driver.Driver.
func (d *Driver) Close() {
	d.close()
	d.link.transport.CloseIdleConnections()
}

func (d *Driver) olderThan(version string) bool {
	return versions.LessThan(d.api().ClientVersion(), version)
}

// change makes a call that is seen through even if ctx ends meanwhile: the engine would finish it anyway, and
// then behind the back of the next operation.
func (d *Driver) change(ctx context.Context, call func(context.Context) error) error {
	return changeWithin(ctx, d.calls, call)
}

func changeWithin(ctx context.Context, bound chan struct{}, call func(context.Context) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return parallel.InTurn(ctx, func(ctx context.Context) error {
		select {
		case bound <- struct{}{}:
			defer func() { <-bound }()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Minute)
		defer cancel()
		return plain(call(ctx))
	})
}

// Start implements driver.Driver.
func (d *Driver) Start(ctx context.Context, instance stack.Instance, service *stack.Service, caller target.Caller) error {
	if slices.ContainsFunc(service.Compose.Ports, func(p types.ServicePortConfig) bool { return strings.Contains(p.Published, "-") }) {
		d.portRanges.Lock()
		defer d.portRanges.Unlock()
	}
	d.mu.Lock()
	d.entry(instance.ID).stopped, d.entry(instance.ID).byUser = false, false
	d.mu.Unlock()
	return d.change(ctx, func(ctx context.Context) error {
		return d.acting(ctx, instance.ID, func() error {
			if err := d.copyFiles(ctx, instance.ID, service, caller.Env); err != nil {
				return err
			}
			_, err := d.api().ContainerStart(ctx, instance.ID, client.ContainerStartOptions{})
			return err
		})
	})
}

// Finish implements driver.Renamer.
func (d *Driver) Finish(ctx context.Context, instance stack.Instance) error {
	if !instance.Unfinished {
		return nil
	}
	return d.change(ctx, func(ctx context.Context) error {
		return d.acting(ctx, instance.ID, func() error {
			_, err := d.api().ContainerRename(ctx, instance.ID, client.ContainerRenameOptions{NewName: instance.Name})
			if err != nil && strings.Contains(err.Error(), "same name as its current name") {
				return nil
			}
			return err
		})
	})
}

// Stop implements driver.Driver. It may take the whole grace period, so it can be abandoned.
func (d *Driver) Stop(ctx context.Context, id string, grace *time.Duration) error {
	var options client.ContainerStopOptions
	if grace != nil {
		options.Timeout = new(int(math.Ceil(grace.Seconds())))
	}
	return parallel.InTurn(ctx, func(ctx context.Context) error {
		return plain(d.acting(ctx, id, func() error {
			_, err := d.api().ContainerStop(ctx, id, options)
			return ignoreAbsent(err)
		}))
	})
}

// Signal implements driver.Driver.
func (d *Driver) Signal(ctx context.Context, id, signal string) error {
	return d.change(ctx, func(ctx context.Context) error {
		return d.acting(ctx, id, func() error {
			_, err := d.api().ContainerKill(ctx, id, client.ContainerKillOptions{Signal: signal})
			if cerrdefs.IsConflict(err) { // it does not run
				return nil
			} else if err == nil {
				d.mu.Lock()
				defer d.mu.Unlock()
				d.entry(id).killed = true // Podman's event can come after the exit is seen
			}
			return ignoreAbsent(err)
		})
	})
}

// Remove implements driver.Driver.
func (d *Driver) Remove(ctx context.Context, id string, volumes bool) error {
	instance, _ := d.known(id)
	return changeWithin(ctx, d.removals, func(ctx context.Context) error {
		// Podman would also take a volume that the file names, if that began as an anonymous one.
		if err := d.remove(ctx, id, volumes && !d.onPodman()); err != nil {
			return err
		}
		d.mu.Lock()
		d.drop(id)
		d.mu.Unlock()
		if !volumes {
			return nil
		}
		// The engine keeps an anonymous volume that was inherited, since it was mounted by name.
		for _, mount := range instance.Mounts {
			if mount.Anonymous {
				if err := d.RemoveVolume(ctx, mount.Source); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// RemoveVolume removes a volume, unless a container still uses it.
func (d *Driver) RemoveVolume(ctx context.Context, name string) error {
	if _, err := d.api().VolumeRemove(ctx, name, client.VolumeRemoveOptions{}); !cerrdefs.IsConflict(err) {
		return ignoreAbsent(err)
	}
	return nil
}

func (d *Driver) remove(ctx context.Context, id string, volumes bool) error {
	for deadline := time.Now().Add(time.Minute); ; {
		_, err := d.api().ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: volumes})
		// A conflict means that its removal is already under way.
		if !cerrdefs.IsConflict(err) || time.Now().After(deadline) {
			return ignoreAbsent(err)
		}
		if err := background.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}
