// Package docker runs containers on a Docker engine, made as Docker Compose makes them.
package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/moby/moby/client/pkg/versions"

	"tutti/internal/background"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/driver"
)

// Driver is the driver for one project's containers.
type Driver struct {
	api        *client.Client
	connection target.Connection
	project    string
	sink       driver.Sink

	// calls bounds the changes that are asked of the engine at once; more would only queue inside it.
	calls chan struct{}
	// portRanges serialises the starts that take a port from a range, which the engine does not do safely.
	portRanges sync.Mutex

	knownFacts atomic.Pointer[engineFacts]
	watchdog   *watchdog

	refreshing   sync.Mutex
	mu           sync.Mutex
	entries      map[string]*entry
	reconnecting bool
	watching     bool
	lifetime     context.Context
	close        func()
}

// New returns a driver without contacting the engine. Without a sink it reports nothing.
func New(connection target.Connection, project string, sink driver.Sink) (*Driver, error) {
	guard := &watchdog{hung: make(chan struct{})}
	var options []client.Opt
	if sink != nil { // a command's own calls end with Ctrl-C
		options = append(options, client.WithHTTPRequestHook(guard.guard))
	}
	api, err := newClient(connection, options...)
	if err != nil {
		return nil, err
	}
	d := &Driver{api: api, connection: connection, project: project, sink: sink, calls: make(chan struct{}, 12), entries: map[string]*entry{}}
	d.lifetime, d.close = context.WithCancel(context.Background())
	d.watchdog, guard.ping = guard, func() error { return d.ping(d.lifetime) }
	return d, nil
}

// Close implements driver.Driver.
func (d *Driver) Close() {
	d.close()
	d.api.Close()
}

func (d *Driver) olderThan(version string) bool {
	return versions.LessThan(d.api.ClientVersion(), version)
}

// change makes a call that is seen through even if ctx ends meanwhile: the engine would finish it anyway, and
// then behind the back of the next operation.
func (d *Driver) change(ctx context.Context, call func(context.Context) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	select {
	case d.calls <- struct{}{}:
		defer func() { <-d.calls }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Minute)
	defer cancel()
	return plain(call(ctx))
}

// engineError is an error of the engine without the client library's preamble.
type engineError struct{ error }

func (e engineError) Error() string {
	return strings.TrimPrefix(e.error.Error(), "Error response from daemon: ")
}
func (e engineError) Unwrap() error { return e.error }

func plain(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, errHung) {
		return &stack.UnreachableError{Message: "the Docker engine has stopped answering; it may need a restart"}
	}
	if client.IsErrConnectionFailed(err) {
		return &stack.UnreachableError{Message: "the connection to the Docker engine was lost, or it has stopped answering"}
	}
	return engineError{err}
}

// ignoreAbsent treats a thing that is already gone as a job done.
func ignoreAbsent(err error) error {
	if cerrdefs.IsNotFound(err) {
		return nil
	}
	return err
}

// Create implements driver.Driver. A replacement gets a temporary name, so that it holds its predecessor's
// anonymous volumes before that is removed.
func (d *Driver) Create(ctx context.Context, c driver.Creation) (string, error) {
	if len(c.Volumes) > 0 {
		image, err := d.imageDefaults(ctx, cmp.Or(c.Service.ImageID, c.Service.Image))
		if err != nil {
			return "", err
		}
		for i, mount := range c.Volumes {
			_, c.Volumes[i].FromImage = image.Volumes[mount.Target]
		}
	}
	r, err := d.request(c, naming{name: c.Project.InstanceName(c.Service, c.Index), aliases: !c.Service.Relayed})
	if err == nil && d.onTriton() {
		err = d.labelEnclosed(ctx, r, c)
	}
	if err != nil {
		return "", err
	}
	if c.Predecessor != nil && c.Predecessor.Kind == stack.Container {
		r.Name = stack.ShortID(c.Predecessor.ID) + "_" + r.Name
	}
	var id string
	err = d.change(ctx, func(ctx context.Context) error {
		if id, err = d.createOverNamesake(ctx, r, c); err != nil {
			return err
		}
		return d.look(ctx, id)
	})
	return id, err
}

func (d *Driver) request(c driver.Creation, n naming) (*request, error) {
	// As for the docker program, a configuration that cannot be read sets no proxy.
	config, _ := loadConfig(d.connection.ConfigDir)
	r, err := translate(c, n, config.ParseProxyConfig(d.connection.Host, nil))
	if err == nil && d.onTriton() {
		r.narrowToTriton(c)
	}
	return r, err
}

func (d *Driver) create(ctx context.Context, r *request, c driver.Creation) (string, error) {
	// The tag reads better, but only the id is sure to be the image of this revision.
	if id := c.Service.ImageID; id != "" {
		if tagged, err := d.api.ImageInspect(ctx, c.Service.Image); err != nil || tagged.ID != id {
			r.Config.Image = id
		}
	}
	atOnce := r.attachments
	if d.olderThan("1.44") {
		atOnce = atOnce[:min(1, len(atOnce))]
	}
	if len(atOnce) > 0 {
		r.NetworkingConfig = &network.NetworkingConfig{EndpointsConfig: map[string]*network.EndpointSettings{}}
		for _, a := range atOnce {
			r.NetworkingConfig.EndpointsConfig[a.network] = a.settings
		}
	}
	created, err := d.api.ContainerCreate(ctx, r.ContainerCreateOptions)
	if err != nil {
		return "", err
	}
	for _, warning := range created.Warnings {
		c.Warn(warning)
	}
	for _, a := range r.attachments[len(atOnce):] {
		if _, err := d.api.NetworkConnect(ctx, a.network, client.NetworkConnectOptions{Container: created.ID, EndpointConfig: a.settings}); err != nil {
			return "", errors.Join(err, d.remove(ctx, created.ID, true))
		}
	}
	return created.ID, nil
}

// createOverNamesake is create for a name that may be taken. A daemon that was killed may have asked for this very
// container, which the engine then made after the listing; never started, it holds nothing of its own.
func (d *Driver) createOverNamesake(ctx context.Context, r *request, c driver.Creation) (string, error) {
	for deadline := time.Now().Add(patience); ; {
		if id, err := d.create(ctx, r, c); !cerrdefs.IsConflict(err) || time.Now().After(deadline) {
			return id, err
		}
		found, err := d.api.ContainerInspect(ctx, r.Name, client.ContainerInspectOptions{})
		if err == nil {
			holder := found.Container
			labels := holder.Config.Labels
			ours := labels[labelDigest] != "" || labels[labelRelay] != "" || labels[labelOneOff] == "True" && r.Config.Labels[labelOneOff] == "True"
			if labels[labelProject] != d.project || labels[labelService] != c.Service.Name || !ours || phaseOf(holder.State) != stack.PhaseCreated {
				failure := &stack.Failure{
					Reason: fmt.Sprintf("the name %s is taken by %s", r.Name, describeContainer(stack.ShortID(holder.ID), labels)),
					Next:   "remove or rename that container, or change container_name",
				}
				if labels[labelProject] == d.project && labels[labelService] != c.Service.Name {
					failure.Next = "it is of the service " + labels[labelService] + "; if that has left the file, run `tutti up --remove-orphans`"
				}
				return "", failure
			}
			err = d.remove(ctx, holder.ID, false)
		}
		if err := cmp.Or(ignoreAbsent(err), background.Sleep(ctx, 20*time.Millisecond)); err != nil {
			return "", err
		}
	}
}

func describeContainer(name string, labels map[string]string) string {
	if project := labels[labelProject]; project != "" {
		return fmt.Sprintf("the container %s of the stack %s", name, project)
	}
	return "the container " + name
}

// Start implements driver.Driver.
func (d *Driver) Start(ctx context.Context, instance stack.Instance, service *stack.Service, caller target.Caller) error {
	if slices.ContainsFunc(service.Compose.Ports, func(p types.ServicePortConfig) bool { return strings.Contains(p.Published, "-") }) {
		d.portRanges.Lock()
		defer d.portRanges.Unlock()
	}
	d.mu.Lock()
	d.entry(instance.ID).stopped = false
	d.mu.Unlock()
	return d.change(ctx, func(ctx context.Context) error {
		return d.acting(ctx, instance.ID, func() error {
			if instance.Phase == stack.PhasePaused {
				_, err := d.api.ContainerUnpause(ctx, instance.ID, client.ContainerUnpauseOptions{})
				return err
			}
			if err := d.copyFiles(ctx, instance.ID, service, caller.Env); err != nil {
				return err
			}
			_, err := d.api.ContainerStart(ctx, instance.ID, client.ContainerStartOptions{})
			return err
		})
	})
}

// Finish implements driver.Driver.
func (d *Driver) Finish(ctx context.Context, instance stack.Instance) error {
	if !instance.Unfinished {
		return nil
	}
	return d.change(ctx, func(ctx context.Context) error {
		return d.acting(ctx, instance.ID, func() error {
			_, err := d.api.ContainerRename(ctx, instance.ID, client.ContainerRenameOptions{NewName: instance.Name})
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
	return plain(d.acting(ctx, id, func() error {
		_, err := d.api.ContainerStop(ctx, id, options)
		return ignoreAbsent(err)
	}))
}

// Signal implements driver.Driver.
func (d *Driver) Signal(ctx context.Context, id, signal string) error {
	return d.change(ctx, func(ctx context.Context) error {
		return d.acting(ctx, id, func() error {
			if _, err := d.api.ContainerKill(ctx, id, client.ContainerKillOptions{Signal: signal}); !cerrdefs.IsConflict(err) {
				return ignoreAbsent(err)
			}
			return nil // it does not run
		})
	})
}

// Remove implements driver.Driver.
func (d *Driver) Remove(ctx context.Context, id string, volumes bool) error {
	instance, _ := d.known(id)
	return d.change(ctx, func(ctx context.Context) error {
		if err := d.remove(ctx, id, volumes); err != nil {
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
	if _, err := d.api.VolumeRemove(ctx, name, client.VolumeRemoveOptions{}); !cerrdefs.IsConflict(err) {
		return ignoreAbsent(err)
	}
	return nil
}

func (d *Driver) remove(ctx context.Context, id string, volumes bool) error {
	for deadline := time.Now().Add(time.Minute); ; {
		_, err := d.api.ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: volumes})
		// A conflict means that its removal is already under way.
		if !cerrdefs.IsConflict(err) || time.Now().After(deadline) {
			return ignoreAbsent(err)
		}
		if err := background.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}
