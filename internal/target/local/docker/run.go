package docker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"tutti/internal/host/background"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/driver"
)

// Run implements target.Sessions.
func (d *Driver) Run(ctx context.Context, oneOff target.OneOff, streams target.Streams) (int, error) {
	if err := d.Ping(ctx); err != nil {
		return 0, err
	}
	if d.onTriton() && oneOff.Remove && oneOff.Detach {
		return 0, stack.Invalidf("Triton does not remove a machine when it ends, so --rm cannot go with --detach; leave one out")
	}
	service := oneOff.Service
	c := driver.Creation{
		Project: oneOff.Project, Service: service, Index: 1,
		Peers: func(name string) []stack.Instance { return oneOff.Peers[name] },
		Warn:  func(line string) { _, _ = io.WriteString(cmp.Or(streams.Err, io.Discard), line+"\n") },
	}
	r, err := d.request(c, naming{name: oneOff.Name, aliases: oneOff.Aliases})
	if err != nil {
		return 0, err
	}
	delete(r.Config.Labels, labelNumber)
	r.Config.Labels[labelOneOff], r.Config.Labels[labelSlug] = "True", strings.ToLower(rand.Text())
	r.Config.AttachStdin = streams.In != nil && !oneOff.Detach
	// With the container Podman would remove a volume that the file names, if that began as an anonymous one.
	keepVolumes := d.onPodman() && len(r.meta.Named) > 0
	if keepVolumes && oneOff.Remove && oneOff.Detach {
		return 0, stack.Invalidf("with --rm and --detach Podman would delete the volume %s; leave one out", r.meta.Named[0])
	}
	r.Config.StdinOnce, r.HostConfig.AutoRemove = r.Config.AttachStdin, oneOff.Remove && !d.onTriton() && !keepVolumes
	if streams.Terminal != nil {
		r.HostConfig.ConsoleSize = [2]uint{uint(streams.Terminal.Size.Rows), uint(streams.Terminal.Size.Columns)}
	}
	create := d.create
	if oneOff.Kept { // the daemon's, whose name is the same at each run
		create = d.createOverNamesake
	}
	// The engine finishes a creation that is given up, and nothing would remove that container.
	creation, cancel := background.Outlasting(ctx, creationGrace)
	defer cancel()
	id, err := create(creation, r, c)
	if err != nil {
		return 0, cmp.Or(context.Cause(ctx), plain(err))
	}
	code, err := d.runCreated(ctx, id, oneOff, r.HostConfig.AutoRemove, streams)
	if oneOff.Remove && (err != nil || !r.HostConfig.AutoRemove) {
		err = errors.Join(err, d.remove(context.WithoutCancel(ctx), id, !keepVolumes))
	}
	return code, plain(err)
}

// creationGrace is bounded, so that a cancelled operation ends even if its engine hangs.
const creationGrace = 10 * time.Second

func (d *Driver) runCreated(ctx context.Context, id string, oneOff target.OneOff, autoRemove bool, streams target.Streams) (int, error) {
	if err := d.copyFiles(ctx, id, oneOff.Service, oneOff.Env); err != nil {
		return 0, err
	}
	start := func() error {
		_, err := d.api().ContainerStart(ctx, id, client.ContainerStartOptions{})
		return err
	}
	postStart := func(ctx context.Context) error {
		return driver.RunHooks(ctx, d, stack.Instance{ID: id}, "post_start", oneOff.Service.Compose.PostStart, target.Reporter{Progress: func(string) {}})
	}
	if oneOff.Detach {
		if err := start(); err != nil {
			return 0, err
		}
		return 0, postStart(ctx)
	}

	attached, err := d.api().ContainerAttach(ctx, id, client.ContainerAttachOptions{Stream: true, Stdin: streams.In != nil, Stdout: true, Stderr: true})
	if err != nil {
		return 0, err
	}
	defer attached.Close()
	condition := container.WaitConditionNextExit
	if autoRemove {
		condition = container.WaitConditionRemoved
	}
	// Triton knows no conditions, and Podman can miss the next exit if that comes at once. Without a condition, each
	// answers at once of a container that has not started.
	waitsAfter := d.onTriton() || d.onPodman() && !autoRemove
	var wait client.ContainerWaitResult
	if !waitsAfter {
		wait = d.api().ContainerWait(ctx, id, client.ContainerWaitOptions{Condition: condition})
	}
	if err := start(); err != nil {
		return 0, err
	}
	hooks := make(chan error, 1)
	go func() { hooks <- postStart(ctx) }()
	err = connectStreams(ctx, attached.HijackedResponse, streams, controls{
		resize: func(size client.ContainerResizeOptions) error {
			_, err := d.api().ContainerResize(ctx, id, size)
			return err
		},
		signal: func(signal syscall.Signal) {
			_, _ = d.api().ContainerKill(ctx, id, client.ContainerKillOptions{Signal: strconv.Itoa(int(signal))}) // it may have just ended
		},
	})
	if err != nil {
		return 0, err
	}
	if waitsAfter {
		wait = d.api().ContainerWait(ctx, id, client.ContainerWaitOptions{})
	}
	select {
	case result := <-wait.Result:
		// A command may well end before its hooks do, so their failure is only told.
		if err := <-hooks; err != nil {
			_, _ = io.WriteString(cmp.Or(streams.Err, io.Discard), stack.Reason(err)+"\n")
		}
		return int(result.StatusCode), nil
	case err := <-wait.Error:
		return 0, err
	}
}

// hookService describes the container of a pre_start hook, which gets the mounts of its owner's container.
func hookService(owner *stack.Service, container string, hook types.PreStartHook) *stack.Service {
	service := &stack.Service{Name: owner.Name, Networks: owner.Networks, Volumes: owner.Volumes, Image: cmp.Or(hook.Image, owner.Image)}
	service.Compose.ContainerSpec, service.Supplied = hook.ContainerSpec, owner.Supplied
	service.Compose.VolumesFrom = append(slices.Clone(hook.VolumesFrom), types.ContainerPrefix+container)
	service.Compose.Configs, service.Compose.Secrets = owner.Compose.Configs, owner.Compose.Secrets
	service.Files = slices.DeleteFunc(slices.Clone(owner.Files), func(f stack.File) bool { return f.Path != "" && !needsCopy(owner, f) })
	if service.Image == owner.Image {
		service.ImageID = owner.ImageID
	}
	return service
}

// PreStart implements driver.PreStarter.
func (d *Driver) PreStart(ctx context.Context, instance stack.Instance, c driver.Creation, hook types.PreStartHook, streams target.Streams) (int, error) {
	service := hookService(c.Service, instance.ID, hook)
	oneOff := target.OneOff{
		Project: c.Project, Service: service, Name: instance.Name + "-pre-start", Env: c.Caller.Env, Remove: true, Peers: map[string][]stack.Instance{},
	}
	for _, host := range service.Hosts() {
		oneOff.Peers[host] = c.Peers(host)
	}
	// One may be left from an operation that was killed.
	if found, err := d.api().ContainerInspect(ctx, oneOff.Name, client.ContainerInspectOptions{}); err == nil && found.Container.Config.Labels[labelProject] == d.project {
		if err := d.remove(ctx, found.Container.ID, false); err != nil {
			return 0, plain(err)
		}
	}
	return d.Run(ctx, oneOff, streams)
}
